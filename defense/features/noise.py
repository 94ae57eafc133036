"""Distinguishes random noise from natural texture in the patches of a single query."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from defense.features.pixels import Floats
from defense.features.statistics import (
    compute_principal_rms,
    compute_quantile,
    cosine_similarity,
    kurtosis,
    remove_patch_means,
    rms,
)

# Orthonormal opponent color axes: luminance, red-blue and green-magenta. Natural images have the
# least energy on the last.
OPPONENT_BASIS = (
    np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
).T.astype("f")

_PIXEL_LAGS = ((0, 1), (1, 0), (1, 1), (1, -1))
_CELL_LAGS = (*_PIXEL_LAGS, (0, 2), (0, 3), (0, 4))
_COLUMN_DIFFERENCE_MATRIX = (
    np.einsum("ij,kl->iklj", np.diff(np.eye(16)), OPPONENT_BASIS / 2).reshape(48, 45).astype("f")
)


class NoiseStatistics(NamedTuple):
    """Statistics of a set of patches classified as noise."""

    detail_rms: float
    """The RMS of the cells around their patch's mean, in 8-bit levels."""
    weakest_color_rms: float
    """The RMS along the weakest principal color axis. It is near 0 for stripes."""
    autocorrelation: float
    """The maximum cell autocorrelation over short and long lags, which exposes periodicity."""
    is_colored: bool


@dataclass(frozen=True)
class NoiseThresholds:
    """Thresholds that classify patches as random noise.

    Gray noise has stricter thresholds, because fine natural texture such as gravel resembles it.
    """

    min_color_rms: float
    min_gray_rms: float = 32.0
    min_color_isotropy: float = 0.45
    min_patch_color_isotropy: float = 0.27
    """Within one patch. Multicolored text is isotropic overall but has one color per patch."""
    max_total_autocorrelation: float = 0.77
    """Pixel plus cell autocorrelation. Resizing raises the first, and shapes raise both."""
    max_skewness: float = 0.5
    """Of pixel luminance: 0 for noise, and nonzero for sparse highlights."""
    max_gray_autocorrelation: float = 0.27
    max_cell_autocorrelation: float = 0.3
    max_kurtosis: float = 4.0
    """Of the cells: 3 for Gaussian noise, and higher for dots on a uniform background."""

    def measure_noise(self, patches: Floats, cell_detail: Floats) -> NoiseStatistics | None:
        """Return the statistics of `patches` if they are noise, otherwise None.

        The tests run in order of increasing cost.

        Args:
            patches: N x 4 x 16 x 3 pixels, in 8-bit levels.
            cell_detail: N x 2 x 8 x 3 cells of those patches, with each patch's mean removed.
        """
        flat_detail = cell_detail.ravel()
        if cosine_similarity(flat_detail[3:], flat_detail[:-3]) > self.max_cell_autocorrelation:
            return None
        if kurtosis(cell_detail) > self.max_kurtosis:
            return None
        autocorrelation = _compute_max_autocorrelation(
            cell_detail, _CELL_LAGS, self.max_cell_autocorrelation
        )
        if autocorrelation > self.max_cell_autocorrelation:
            return None
        detail_rms, color_rms = rms(cell_detail), float(compute_principal_rms(cell_detail)[0])
        has_color = color_rms > max(self.min_color_rms, self.min_color_isotropy * detail_rms)
        has_color = (
            has_color and _compute_patch_color_isotropy(cell_detail) > self.min_patch_color_isotropy
        )
        if not has_color and detail_rms <= self.min_gray_rms:
            return None
        luminance = remove_patch_means(patches) @ OPPONENT_BASIS[:, 0]
        third_moment = abs(np.vdot(luminance * luminance, luminance))
        if third_moment > self.max_skewness * luminance.size * rms(luminance) ** 3:
            return None
        limit = (
            self.max_total_autocorrelation - autocorrelation
            if has_color
            else self.max_gray_autocorrelation
        )
        if _compute_max_autocorrelation(luminance, _PIXEL_LAGS, limit) >= limit:
            return None
        return NoiseStatistics(detail_rms, color_rms, autocorrelation, has_color)


def compute_mixed_differences(patches: Floats) -> Floats:
    """Return second-order mixed differences: N x 3 rows x 3 opponent axes x 15 columns.

    The filter cancels linear gradients and axis-aligned edges.
    """
    differences = (
        (patches[:, 1:] - patches[:, :-1])
        .reshape(-1, len(_COLUMN_DIFFERENCE_MATRIX))
        .dot(_COLUMN_DIFFERENCE_MATRIX)
    )
    return np.asarray(differences).reshape(len(patches), 3, 3, -1)


def is_colored(values: Floats, min_rms: float) -> bool:
    """Return whether the RMS of N x 3 `values` exceeds `min_rms` along every color axis."""
    chroma_rms = rms(values @ OPPONENT_BASIS[:, 2])
    return chroma_rms > min_rms and bool(compute_principal_rms(values)[0] > min_rms)


def _compute_patch_color_isotropy(cell_detail: Floats) -> float:
    """Return the median, over patches, of the ratio of weakest to strongest principal RMS."""
    cells = cell_detail.reshape(len(cell_detail), -1, 3)
    eigenvalues = np.linalg.eigvalsh(cells.swapaxes(1, 2) @ cells).clip(1e-6)
    return compute_quantile(np.sqrt(eigenvalues[:, 0] / eigenvalues[:, 2]))


def _compute_max_autocorrelation(
    patches: Floats, lags: tuple[tuple[int, int], ...], stop_threshold: float
) -> float:
    """Return the maximum autocorrelation over `lags`, or the first above `stop_threshold`.

    Magnitudes are pooled over four groups, because diagonals change sign between image sides.
    """
    groups = patches[: len(patches) // 4 * 4].reshape(4, -1, *patches.shape[1:])
    rows, columns = patches.shape[1:3]
    variance, max_covariance = max(rms(groups) ** 2, 1e-12), 0.0
    for row_lag, column_lag in lags:
        left, right = max(column_lag, 0), max(-column_lag, 0)
        shifted = groups[:, :, row_lag:, left : columns - right].reshape(4, -1)
        unshifted = groups[:, :, : rows - row_lag, right : columns - left].reshape(4, -1)
        covariance = float(np.abs(np.vecdot(shifted, unshifted)).sum()) / shifted.size
        max_covariance = max(max_covariance, covariance)
        if max_covariance > stop_threshold * variance:
            break
    return max_covariance / variance
