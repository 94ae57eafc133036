"""Statistics of small arrays, with less call overhead than their NumPy equivalents."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import combinations
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from defense.features.pixels import Floats

_CHANNEL_MEAN_WEIGHTS = np.full(3, 1 / 3, np.float32)


def mean(values: Floats) -> float:
    return float(np.add.reduce(values, None)) / values.size


def rms(values: Floats) -> float:
    flat = values.ravel()
    return sqrt(float(flat.dot(flat)) / max(flat.size, 1))


def row_rms(values: NDArray[np.floating]) -> Floats:
    """Return the RMS along the last axis."""
    return np.asarray(np.sqrt(np.vecdot(values, values) / values.shape[-1]))


def compute_color_power(colors: Floats) -> Floats:
    """Return the mean square over the channels of ... x 3 `colors`."""
    return np.square(colors) @ _CHANNEL_MEAN_WEIGHTS


def compute_quantile(values: Floats, quantile: float = 0.5) -> float:
    """Return the nearest-rank `quantile`. On small arrays np.quantile is 20 times slower."""
    sorted_values = values.flatten()
    sorted_values.sort()
    return float(sorted_values[int(quantile * (values.size - 1) + 0.5)])


def kurtosis(values: Floats) -> float:
    """Return the kurtosis about zero: 3 for Gaussian noise, higher for sparse values."""
    flat = values.ravel()
    squares, squared_norm = flat * flat, float(flat.dot(flat))
    return float(squares.dot(squares)) * values.size / max(squared_norm * squared_norm, 1e-30)


def cosine_similarity(first: NDArray[np.floating], second: NDArray[np.floating]) -> float:
    """Return the cosine of the angle between the flattened arrays, without mean-centering."""
    first, second = first.ravel(), second.ravel()
    squared_norm_product = float(first.dot(first)) * float(second.dot(second))
    return float(first.dot(second)) / max(sqrt(squared_norm_product), 1e-12)


def remove_patch_means(patches: Floats) -> Floats:
    """Subtract each patch's mean color from ... x rows x columns x 3 `patches`."""
    basis = _build_color_basis(patches.shape[-3] * patches.shape[-2])
    flat = patches.reshape(-1, len(basis))
    return np.asarray(flat - flat.dot(basis).dot(basis.T)).reshape(patches.shape)


def compute_mean_colors(patches: Floats) -> Floats:
    """Return the mean color of each of ... x rows x columns x 3 `patches`."""
    basis = _build_color_basis(patches.shape[-3] * patches.shape[-2], exponent=1)
    return np.asarray(patches.reshape(-1, len(basis)).dot(basis)).reshape(*patches.shape[:-3], 3)


@lru_cache(maxsize=256)
def _build_color_basis(pixel_count: int, exponent: float = 0.5) -> Floats:
    """Return one column per channel: orthonormal, or averaging if `exponent` is 1."""
    return np.tile(np.eye(3, dtype=np.float32) / pixel_count**exponent, (pixel_count, 1))


def compute_dc_fraction(values: Floats) -> float:
    """Return the fraction of the RMS of ... x 3 `values` that is due to their mean color."""
    dc_component = values.ravel() @ _build_color_basis(values.size // 3)
    return sqrt(float(dc_component @ dc_component) / max(float(np.vdot(values, values)), 1e-24))


def compute_principal_rms(values: Floats) -> Floats:
    """Return the RMS of ... x 3 `values` along their principal color axes, ascending."""
    flat = values.reshape(-1, 3)
    return np.asarray(np.sqrt(np.abs(np.linalg.eigvalsh(flat.T @ flat / len(flat)))), np.float32)


def compute_color_isotropy(values: Floats) -> float:
    """Return weakest / strongest principal RMS: 1 for independent channels, 0 for gray."""
    weakest, _, strongest = compute_principal_rms(values).tolist()
    return float(weakest / max(strongest, 1e-12))


def compute_autocorrelation(thumbnail: Floats) -> float:
    """Return the lag-1 spatial autocorrelation of `thumbnail`, which is 0 for white noise."""
    thumbnail = remove_patch_means(thumbnail)
    return (
        cosine_similarity(thumbnail[1:], thumbnail[:-1])
        + cosine_similarity(thumbnail[:, 1:], thumbnail[:, :-1])
    ) / 2


def compute_unexplained_fraction(target: Floats, regressors: Floats) -> float:
    """Return the fraction of `target`'s RMS left after a least-squares fit to `regressors`.

    Args:
        target: An array of any shape.
        regressors: One array of `target`'s size per row.
    """
    rows = regressors.reshape(len(regressors), -1).astype(float)
    values = target.ravel().astype(float)
    gram, inner_products = rows @ rows.T, rows @ values
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-6) + 1e-9
    explained = inner_products @ np.linalg.solve(gram, inner_products) / max(values @ values, 1e-12)
    return float(max(1 - explained, 0) ** 0.5)


def are_uncorrelated(steps: Iterable[Floats]) -> bool:
    """Return whether `steps` are dense, and pairwise uncorrelated in direction and magnitude."""
    for first, second in combinations(steps, 2):
        magnitudes = [np.abs(step) - np.abs(step).mean() for step in (first, second)]
        if kurtosis(first) > 4.5 or compute_dc_fraction(first) > 0.4:
            return False
        if abs(cosine_similarity(first, second)) > 0.35 or cosine_similarity(*magnitudes) > 0.25:
            return False
    return True
