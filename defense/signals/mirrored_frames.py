"""Pairs of frames, f + d and f - d, around one midpoint, whatever pictures they hold.

Catches two-sided probes of a program on a grid of any size, even one pair to a picture. The
closest honest traffic is Kernel SHAP on a colourful image, whose changes peak in the same places,
and a colourful border that moves, whose changes are related.
"""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from defense.features.noise import OPPONENT_BASIS
from defense.features.pixels import Floats
from defense.features.sampling import BORDER
from defense.features.statistics import (
    are_uncorrelated,
    compute_color_isotropy,
    compute_mean_colors,
    rms,
)
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood, cache_per_query
from defense.similarity.recoloring import RECOLORING_MATCHER, RecoloringMatcher


class Pairs(NamedTuple):
    """Three pairs of frames with one midpoint. The query is in the first."""

    indexes: NDArray[np.intp]
    """Of the other five in the history, with the query's partner first."""
    arms: list[Floats]
    miss: float


@dataclass(frozen=True)
class MirroredFrames:
    name: ClassVar[str] = "mirrored_frames"
    figure_names: ClassVar[tuple[str, ...]] = ("step", "miss")
    message_template: ClassVar[str] = (
        "it completes a third pair of frames that step {step:.2g} levels to opposite sides of one "
        "frame, in random colours; the pairs' midpoints agree to {miss:.2g}"
    )

    weight: float = 2.3
    recolouring: RecoloringMatcher = RECOLORING_MATCHER
    closure: float = 0.6
    """How far the midpoints may lie apart, as a share of a step. Chance leaves 1.4."""
    window: int = 12

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if (pairs := self.find_pairs(neighborhood)) is None:
            return None
        sizes = [rms(arm) for arm in pairs.arms]
        if max(sizes) > 1.6 * min(sizes) or min(map(compute_color_isotropy, pairs.arms)) < 0.4:
            return None
        return (sizes[0] / 2, pairs.miss / 2) if are_uncorrelated(pairs.arms) else None

    @cache_per_query
    def find_pairs(self, neighborhood: Neighborhood) -> Pairs | None:
        if len(self.recolouring.find_rows(neighborhood)) < 2:
            return None
        positions = (
            neighborhood.frame_distances < 2.5 * neighborhood.nearest_frame_distance
        ).nonzero()[0][-self.window :]
        if len(positions) < 5:
            return None
        changes = (
            neighborhood.history.get_records(positions)["cells"][:, BORDER]
            - neighborhood.query.cells[BORDER]
        )
        frames = compute_mean_colors(changes) @ OPPONENT_BASIS
        # The query is at 0, so its partner is the sum of any other pair.
        rows = frames.reshape(len(frames), -1)
        gram, (ones, others) = rows @ rows.T, _pairs(len(rows))
        powers = gram.diagonal() + 1e-6
        sums = powers[ones] + powers[others] + 2 * gram[ones, others]
        misses = 1 + (sums - 2 * (gram[:, ones] + gram[:, others])) / powers[:, None]
        closed = misses < self.closure**2
        partner = closed.sum(1).argmax()
        # Two pairs prove nothing: a border that moves a little each way makes them.
        if len(pairs := closed[partner].nonzero()[0][-2:]) < 2:
            return None
        chosen = [partner, *ones[pairs], *others[pairs]]
        firsts, seconds = frames[ones[pairs]], frames[others[pairs]]
        miss = rms(firsts + seconds - frames[partner])
        return Pairs(positions[chosen], [frames[partner], *(firsts - seconds)], miss)


@cache
def _pairs(count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    return np.triu_indices(count, 1)
