"""Finds the neighbors whose frame is a recolored version of the query's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from defense.features.noise import OPPONENT_BASIS
from defense.features.sampling import BORDER
from defense.features.statistics import compute_color_isotropy, kurtosis, row_rms
from defense.similarity.neighborhood import Neighborhood, cache_per_query

_SCALED_OPPONENT_BASIS = OPPONENT_BASIS / 2**0.5
_NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True)
class RecoloringMatcher:
    """Matches a small random color change, fine or smooth, along the whole border.

    Natural images differ mostly in luminance, so the change must have a strong chroma component.
    """

    min_change_rms: float = 3.0
    """In 8-bit levels of a patch's mean color, in which sensor noise is mostly averaged out."""
    max_change_rms: float = 36.0
    min_chroma_ratio: float = 0.6
    """The minimum ratio of the green-magenta change to the luminance change."""

    @cache_per_query
    def find_rows(self, neighborhood: Neighborhood) -> NDArray[np.intp]:
        """Return the rows of the neighbors whose frame differs from the query's by recoloring."""
        if (
            not len(neighborhood)
            or not self.min_change_rms < neighborhood.nearest_frame_distance < self.max_change_rms
        ):
            return _NO_ROWS
        mean_changes = neighborhood.color_changes[:, BORDER]
        steps = (mean_changes[:, 1:] - mean_changes[:, :-1]) @ _SCALED_OPPONENT_BASIS
        luminance_rms, _, chroma_rms = row_rms(steps.swapaxes(1, 2)).T
        is_chromatic = chroma_rms > np.maximum(
            self.min_change_rms, self.min_chroma_ratio * luminance_rms
        )
        rows = np.flatnonzero(is_chromatic & (luminance_rms < self.max_change_rms))
        is_random_color = (
            len(rows)
            and compute_color_isotropy(steps[rows[0]]) > 0.4
            and kurtosis(steps[rows[0]]) < 5
        )
        return rows if is_random_color else _NO_ROWS


RECOLORING_MATCHER = RecoloringMatcher()
"""The shared instance. `cache_per_query` is per instance, so sharing avoids recomputation."""
