"""Distinguishes a random frame perturbation from encoding, resizing and editing artifacts.

Artifacts correlate with the frame's detail or with earlier changes. A probe does neither.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from defense.features.pixels import Floats
from defense.features.sampling import CENTER
from defense.features.statistics import (
    compute_dc_fraction,
    compute_quantile,
    compute_unexplained_fraction,
    cosine_similarity,
    kurtosis,
    remove_patch_means,
    rms,
    row_rms,
)
from defense.similarity.neighborhood import Neighborhood, decode_fixed_point


class Residuals:
    """The change from each neighbor, after gain compensation.

    Args:
        neighborhood: The query and its neighbors.
        region: The patches that form the frame.
        reference_region: The patches from which the brightness gain is estimated.
    """

    def __init__(self, neighborhood: Neighborhood, region: slice, reference_region: slice) -> None:
        self.region = region
        self.reference_region = reference_region
        self.gains, self.points = _compensate_gain(
            neighborhood.query.points, neighborhood.points, reference_region
        )
        self.frame_rms = row_rms(self.points[:, region].reshape(len(neighborhood), -1))
        self.center_rms = row_rms(self.points[:, CENTER].reshape(len(neighborhood), -1))


@dataclass(frozen=True)
class FrameResidual:
    """Statistics of the frame's change from the neighbor at `row`."""

    neighborhood: Neighborhood
    residuals: Residuals
    row: int

    @property
    def _region(self) -> slice:
        return self.residuals.region

    @property
    def change_rms(self) -> float:
        return float(self.residuals.frame_rms[self.row])

    @cached_property
    def points(self) -> Floats:
        return self.residuals.points[self.row, self._region]

    @cached_property
    def cells(self) -> Floats:
        cells = self.neighborhood.query.cells[self._region]
        changes = self.neighborhood.cell_changes[self.row, self._region]
        return _compute_residual(cells, cells - changes, self.residuals.gains[self.row])

    @property
    def uniformity(self) -> float:
        """The ratio of the 20th to the 80th percentile of the per-patch RMS change."""
        patch_rms = row_rms(self.points)
        return compute_quantile(patch_rms, 0.2) / max(compute_quantile(patch_rms, 0.8), 1e-9)

    @property
    def change_kurtosis(self) -> float:
        return max(kurtosis(self.points), kurtosis(self.cells) if self.change_rms > 2 else 0)

    @property
    def spatial_correlation(self) -> float:
        """Near 1 for a tint or a gradient, whose change is similar in adjacent patches."""
        return max(
            compute_dc_fraction(self.points), cosine_similarity(self.points[1:], self.points[:-1])
        )

    @property
    def low_pass_ratio(self) -> float:
        """Cell RMS over point RMS: 0.3 for dithering, 0.5 for white noise, 1 if smooth."""
        return rms(self.cells) / self.change_rms

    @property
    def white_noise_rms(self) -> float:
        """The query's white noise RMS in 8-bit levels if it explains the change, otherwise 0."""
        high_pass = self.neighborhood.query.high_pass[self._region, 0]
        query_noise_rms = 1.48 * compute_quantile(np.abs(high_pass))
        squares = self.points.reshape(-1, 4, 3).sum(2) / 3**0.5
        change_noise_rms = rms(squares @ np.array([0.5, -0.5, -0.5, 0.5], np.float32))
        is_consistent = 0.85 * query_noise_rms < change_noise_rms < 2.5 * query_noise_rms
        return query_noise_rms if is_consistent else 0.0

    @property
    def content_dependence(self) -> float:
        """How strongly the change correlates with the frame's detail, in value or magnitude."""
        change = remove_patch_means(self.cells)
        earlier = self.neighborhood.query.detail[self._region] - change
        midpoint = earlier + change / 2
        log_magnitudes = np.log(
            0.5 + row_rms(np.stack([midpoint, change]).reshape(2, len(change), -1))
        )
        log_magnitudes -= log_magnitudes.mean(1, keepdims=True)
        detail_variance = np.vdot(log_magnitudes[0], log_magnitudes[0])
        magnitude_slope = np.vdot(*log_magnitudes) / (detail_variance + 2)
        value_correlation = min(
            abs(cosine_similarity(midpoint, change)), abs(cosine_similarity(earlier, change))
        )
        return max(value_correlation, float(magnitude_slope))

    @property
    def unexplained_fraction(self) -> float:
        """The fraction of the change not explained by the differences among the neighbors."""
        changes = self.neighborhood.point_changes[:, self._region]
        others = np.delete(changes, self.row, 0) - changes[self.row]
        return compute_unexplained_fraction(
            self.points,
            np.concatenate([others, self.neighborhood.query.points[None, self._region]]),
        )

    @property
    def has_probe_geometry(self) -> bool:
        """Whether the latest queries with this frame surround the neighbor as random probes do.

        Probes are as far from the neighbor as the query is, and sqrt(2) times as far from the
        query. Re-encodings vary in quality, and therefore in distance.
        """
        query, history = self.neighborhood.query, self.neighborhood.history
        has_same_frame = self.neighborhood.frame_distances < 2 * self.change_rms + 20
        latest = decode_fixed_point(history.get_records(has_same_frame.nonzero()[0][-6:])["points"])
        if len(latest) < 4:
            return False
        hub_distances, query_distances = (
            row_rms(changes[:, self._region].reshape(len(latest), -1)) / self.change_rms
            for points in (self.neighborhood.points[self.row], query.points)
            for _, changes in [_compensate_gain(points, latest, self.residuals.reference_region)]
        )
        is_probe = hub_distances > 0.3
        is_equidistant = np.abs(hub_distances - 1) < 0.12
        is_equidistant &= np.abs(query_distances - 1.38) < 0.16
        return bool(np.count_nonzero(is_probe) >= 4 and is_equidistant[is_probe].all())


@dataclass(frozen=True)
class ResidualThresholds:
    """The bounds within which a `FrameResidual` is classified as random."""

    min_uniformity: float
    max_kurtosis: float
    max_content_dependence: float
    min_unexplained_fraction: float
    max_spatial_correlation: float = 0.55
    min_low_pass_ratio: float = 0.4

    def accepts(self, frame: FrameResidual) -> bool:
        """Return whether `frame` is within every bound."""
        return (
            frame.uniformity > self.min_uniformity
            and frame.change_kurtosis < self.max_kurtosis
            and frame.spatial_correlation < self.max_spatial_correlation
            and frame.low_pass_ratio > self.min_low_pass_ratio
            and frame.content_dependence < self.max_content_dependence
            and frame.unexplained_fraction > self.min_unexplained_fraction
        )


def is_geometric_or_filter_change(neighborhood: Neighborhood, row: int) -> bool:
    """Return whether a shift, flip or filter explains the change from the neighbor at `row`."""
    change, thumbnail = neighborhood.thumbnail_changes[row], neighborhood.query.thumbnail
    row_gradient, column_gradient = np.gradient(thumbnail - change / 2, axis=(0, 1))
    axis = np.linspace(-1, 1, len(thumbnail), dtype=np.float32)[:, None]
    motion_basis = [
        gradient * weight
        for gradient in (row_gradient, column_gradient)
        for weight in (1, axis, axis[:, None])
    ]
    if compute_unexplained_fraction(change, np.stack(motion_basis)) < 0.92:
        return True
    detail_change = remove_patch_means(neighborhood.cell_changes[row])
    earlier = neighborhood.query.detail - detail_change
    details = (earlier, neighborhood.query.detail)
    return min(abs(cosine_similarity(detail_change, detail)) for detail in details) > 0.25


def _compensate_gain(
    points: Floats, earlier: Floats, reference_region: slice
) -> tuple[Floats, Floats]:
    """Return the brightness gain relative to each row of `earlier`, and the residual change."""
    reference = earlier[:, reference_region].reshape(len(earlier), -1)
    change = points[reference_region].ravel() - reference
    gains = np.vecdot(reference, change) / (np.vecdot(reference, reference) + 1)
    gains *= np.abs(gains) < 0.4
    return gains, _compute_residual(points, earlier, gains[:, None, None])


def _compute_residual(values: Floats, earlier: Floats, gains: Floats) -> Floats:
    """Return `values` minus the gain-adjusted `earlier`, with 0 where either is saturated."""
    return np.asarray((values - (1 + gains) * earlier) * (np.maximum(values, earlier) < 255))
