"""One frame returns again and again, each time under a fresh wash of smooth random colour.

Catches probes of a low-dimensional program, however few each picture gets, and however they are
shifted or spread over accounts. The closest honest traffic is a watercolour border, which is
either the same, moved, or wholly new, confetti, which is finer, and the noise of a tiny image.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defense.features.noise import OPPONENT_BASIS, is_colored
from defense.features.pixels import Floats
from defense.features.query_features import THUMBNAIL_SIDE
from defense.features.sampling import BORDER, CENTER
from defense.features.statistics import (
    compute_color_isotropy,
    compute_dc_fraction,
    compute_quantile,
    compute_unexplained_fraction,
    cosine_similarity,
    kurtosis,
    rms,
    row_rms,
)
from defense.signals.signal import Figures
from defense.similarity.knn import find_nearest
from defense.similarity.neighborhood import Neighborhood, cache_per_query, decode_fixed_point

_BLOCKS = np.arange(THUMBNAIL_SIDE * THUMBNAIL_SIDE).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE)
_RING = np.concatenate([np.rot90(_BLOCKS, turn)[0, :-1] for turn in range(4)])
"""The thumbnail's outermost blocks, in order around it."""


@dataclass(frozen=True)
class ColorWash:
    name: ClassVar[str] = "colour_wash"
    figure_names: ClassVar[tuple[str, ...]] = ("change", "colourfulness")
    message_template: ClassVar[str] = (
        "its frame is that of earlier queries under a fresh, smooth wash of {change:.3g} levels, "
        "in which the three channels vary {colourfulness:.0%} independently"
    )

    weight: float = 1.5
    least: float = 2.0
    most: float = 36.0
    coarseness: float = 0.58
    """The share of the change that survives averaging into the thumbnail."""
    colourfulness: float = 0.5
    grey: float = 0.3
    """Below this colourfulness, a change ends a run of washes."""
    steadiness: float = 1.7
    """How far the distances among three frames may spread, as a ratio."""
    unmoved: float = 0.8
    painted: float = 40.0
    painted_unmoved: float = 0.93
    """Any crop of a frame in colours as loud as `painted` looks a little like a wash."""

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if len(neighborhood) < 2 or (row := self._washed(neighborhood)) is None:
            return None
        change = _ring(neighborhood.thumbnail_changes[row])
        return (
            (rms(change), compute_color_isotropy(change))
            if self._is_steady(neighborhood, change)
            else None
        )

    def measure_wash_distance(self, neighborhood: Neighborhood) -> float:
        """How far this frame lies from an earlier one that it washes over, or else 0.

        Two queries are too few for evidence, and enough to ask what other accounts have sent.
        """
        if not len(neighborhood):
            return 0.0
        if self._washed(neighborhood) is not None:
            return neighborhood.nearest_frame_distance
        # Chance makes some washes of a run look uneven, and a refused one may be sent again.
        earlier = neighborhood.records["wash_distance"]
        if neighborhood.nearest_frame_distance >= 1.5 * earlier.max():
            return 0.0
        row, size, coarseness = _nearest_frame(neighborhood)
        if size <= self.least:
            return float(earlier[row])
        coloured = compute_color_isotropy(_ring(neighborhood.thumbnail_changes[row])) > self.grey
        return (
            neighborhood.nearest_frame_distance
            if coloured and coarseness >= self.coarseness
            else 0.0
        )

    @cache_per_query
    def _washed(self, neighborhood: Neighborhood) -> int | None:
        """The neighbour with the nearest frame, if the two differ by a wash."""
        if not self.least < neighborhood.nearest_frame_distance < 2 * self.most:
            return None
        row, size, coarseness = _nearest_frame(neighborhood)
        if not self.least < size < self.most or coarseness < self.coarseness:
            return None
        if not self._is_wash(_ring(neighborhood.thumbnail_changes[row])):
            return None
        if _may_be_enlarged_noise(neighborhood, row, coarseness):
            return None
        painted = is_colored(neighborhood.query.border_steps, self.painted)
        moved = _unmoved(neighborhood, row) < (self.painted_unmoved if painted else self.unmoved)
        return None if moved else row

    def _is_wash(self, change: Floats) -> bool:
        """Soft from block to block, unrelated a few blocks on, and even all around."""
        return (
            rms(change @ OPPONENT_BASIS[:, 2]) > 0.65 * rms(change)
            and compute_color_isotropy(change) > self.colourfulness
            and kurtosis(change) < 4.2
            and compute_dc_fraction(change) < 0.5
            and cosine_similarity(change[1:], change[:-1]) > 0.25
            and abs(cosine_similarity(change[4:], change[:-4])) < 0.4
        )

    def _is_steady(self, neighborhood: Neighborhood, change: Floats) -> bool:
        """Whether another query had a wash of about this strength, and an unrelated one.

        The nearest frames may all be the unwashed one, so some that lie further are tried too.
        """
        lengths = neighborhood.frame_distances
        first, second = find_nearest(lengths, 2)
        further = ((lengths > 1.15 * lengths[first]) & (lengths < 2 * lengths[first])).nonzero()[0]
        for thumbnail in decode_fixed_point(
            neighborhood.history.get_records([second, *further[-2:]])["thumbnail"]
        ):
            other = _ring(neighborhood.query.thumbnail - thumbnail)
            sides = (change, other, other - change)
            sizes = [rms(side) for side in sides]
            if max(sizes) < self.steadiness * min(sizes) and all(map(self._is_wash, sides[1:])):
                return True
        return False


def _ring(thumbnail: Floats) -> Floats:
    return thumbnail.reshape(-1, 3).take(_RING, 0)


def _nearest_frame(neighborhood: Neighborhood) -> tuple[int, float, float]:
    """Its row, and the size and the coarseness of the change from it."""
    powers = neighborhood.cell_squared_errors[:, BORDER].sum(1)
    row = int(powers.argmin())
    size = rms(_ring(neighborhood.thumbnail_changes[row]))
    return (
        row,
        size,
        size / max(float(powers[row]) / neighborhood.query.cells[BORDER].size, 1e-9) ** 0.5,
    )


def _may_be_enlarged_noise(neighborhood: Neighborhood, row: int, coarseness: float) -> bool:
    """That reaches the centre, and comes in no pairs.

    A camera's blotches lie on one scene, and are finer. A tiny image has no detail finer than them.
    """
    query, change = neighborhood.query, _ring(neighborhood.thumbnail_changes[row])
    noise = rms(np.diff(change @ OPPONENT_BASIS[:, 2])) / 2**0.5
    if rms(np.diff(query.thumbnail[5:11, 5:11] @ OPPONENT_BASIS[:, 2])) < 0.33 * noise:
        return query.has_glare and not query.has_fine_detail(low_pass_ratio=0)
    if coarseness < 0.7 or neighborhood.thumbnail_distances[row] < 1.5 * rms(change):
        return True
    if kurtosis(np.diff(query.patches[BORDER].sum((1, 3)))) > 10:  # Blocks have edges of their own.
        if compute_quantile(query.high_pass_rms[CENTER, 0]) > 2:
            return False
    elif query.has_fine_detail(low_pass_ratio=0) or query.has_sharp_edge:
        return False
    if len(neighborhood) < 5:
        return True
    # A partner lies opposite the query, across the mean of the others.
    changes = np.stack([_ring(step).ravel() for step in neighborhood.thumbnail_changes])
    misses = (changes.sum(0) - changes) / (len(neighborhood) - 1) - changes / 2
    return not (row_rms(misses) < 0.3 * row_rms(changes)).any()


def _unmoved(neighborhood: Neighborhood, row: int) -> float:
    """The share of the change that no shift, zoom or turn explains."""
    change = neighborhood.thumbnail_changes[row]
    earlier, moved = _ring(neighborhood.query.thumbnail - change), _ring(change)
    if rms(np.diff(earlier, axis=0)) < 0.5 * rms(np.diff(moved, axis=0)):
        return 1.0  # A plain frame stays plain however it moves.
    between = neighborhood.query.thumbnail - change / 2
    axis = np.linspace(-1, 1, THUMBNAIL_SIDE, dtype=np.float32)[:, None]
    slopes = np.gradient(between, axis=(0, 1))
    causes = [slope * reach for slope in slopes for reach in (1, axis, axis[:, None])]
    return compute_unexplained_fraction(moved, np.stack([*map(_ring, causes)]))
