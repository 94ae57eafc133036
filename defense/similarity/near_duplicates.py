"""Distinguishes near-duplicates from distinct images of the same class."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from defense.features.noise import is_colored
from defense.features.sampling import BORDER, INTERIOR, PATCH_COUNT
from defense.features.statistics import (
    compute_autocorrelation,
    compute_quantile,
    remove_patch_means,
    rms,
    row_rms,
)
from defense.similarity.neighborhood import Neighborhood
from defense.similarity.recoloring import RECOLORING_MATCHER, RecoloringMatcher

_REGION_MASKS = np.zeros((PATCH_COUNT, 2), np.float32)
_REGION_MASKS[INTERIOR, 0] = _REGION_MASKS[BORDER, 1] = 1


@dataclass(frozen=True)
class NearDuplicateMatcher:
    """Thresholds for near-duplicate matching.

    The thumbnail threshold is strict, because distinct X-rays and product photos have similar
    thumbnails.
    """

    max_thumbnail_distance: float = 1.0
    max_patch_change_ratio: float = 0.6
    """The maximum change of a matching patch, as a fraction of its detail RMS."""
    max_noise_rms: float = 16.0
    """The maximum thumbnail change that can be attributed to noise, in 8-bit levels."""
    max_frame_change_ratio: float = 0.55
    """The maximum change of a matching frame, as a fraction of its patch-to-patch variation."""
    recoloring_matcher: RecoloringMatcher = RECOLORING_MATCHER

    def find_near_duplicates(self, neighborhood: Neighborhood) -> tuple[list[int], bool]:
        """Find the neighbors that have the same image or the same frame as the query.

        Returns:
            Their rows, and whether the query differs from its nearest neighbor only by noise.
        """
        if not len(neighborhood):
            return [], False
        query = neighborhood.query
        is_noisy_copy = self._is_noisy_copy(neighborhood)
        noise_radius = 1.6 * neighborhood.nearest_distance * is_noisy_copy
        is_match = neighborhood.thumbnail_distances < max(self.max_thumbnail_distance, noise_radius)
        if not is_match.all():
            is_textured = query.detail_rms > 1.5
            max_changes = self.max_patch_change_ratio * query.detail_rms
            patch_matches = (neighborhood.detail_distances < max_changes) & is_textured
            interior_matches, border_matches = patch_matches.dot(_REGION_MASKS).T
            min_interior_matches = max(8, 0.6 * np.count_nonzero(is_textured[INTERIOR]))
            is_match |= (interior_matches >= min_interior_matches) | (border_matches >= 16)
        if not is_match.all():
            is_match |= self._match_frames(neighborhood)
            is_match[self.recoloring_matcher.find_rows(neighborhood)] = True
        return is_match.nonzero()[0].tolist(), is_noisy_copy

    def _is_noisy_copy(self, neighborhood: Neighborhood) -> bool:
        """Return whether the query is its nearest neighbor plus spatially uniform noise."""
        return (
            0 < neighborhood.nearest_distance < self.max_noise_rms
            and neighborhood.change_kurtosis < 6
            and compute_autocorrelation(neighborhood.nearest_change) < 0.35
            and neighborhood.nearest_distance
            < 0.5 * rms(remove_patch_means(neighborhood.query.thumbnail))
        )

    def _match_frames(self, neighborhood: Neighborhood) -> NDArray[np.bool_] | bool:
        """Return a mask of the neighbors with the same frame, or False for a smooth border.

        A smooth border is likely a background, which distinct benign images also share.
        """
        steps = neighborhood.query.border_steps
        variation = compute_quantile(row_rms(steps), 0.3) / 2**0.5
        if variation <= 10:
            return False
        if is_colored(steps, 20):
            variation = rms(steps) / 2**0.5 * 1.5
        mean_squared_errors = (
            neighborhood.cell_squared_errors[:, BORDER].sum(1)
            / neighborhood.query.cells[BORDER].size
        )
        return np.asarray(mean_squared_errors < (self.max_frame_change_ratio * variation) ** 2)
