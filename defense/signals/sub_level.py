"""Fresh noise far below one 8-bit level, on a picture that has none.

Catches the paper's own probes, with any program or none. The closest honest traffic is a quiet
camera resized in floating point. Its frames lie off the 8-bit grid, and none is a noiseless hub.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defense.features.query_features import QueryFeatures
from defense.features.sampling import BORDER
from defense.features.statistics import (
    compute_quantile,
    compute_unexplained_fraction,
    kurtosis,
    row_rms,
)
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood


@dataclass(frozen=True)
class SubLevel:
    name: ClassVar[str] = "sub_level"
    figure_names: ClassVar[tuple[str, ...]] = ("change", "neighbours")
    message_template: ClassVar[str] = (
        "it differs from {neighbours:.0f} earlier queries by random noise of {change:.2g} of one "
        "8-bit level, which no camera makes"
    )

    weight: float = 1.6
    least: float = 0.01
    most: float = 0.6
    neighbours: int = 3
    hub: float = 0.78
    """A noiseless query is nearer than the others by the square root of 2."""
    novelty: float = 0.6

    def is_present_in(self, query: QueryFeatures) -> bool:
        """Whether most values miss the 8-bit grid by a hair, to either side."""
        if not query.is_off_grid:
            return False
        points, levels = query.points[BORDER], np.rint(query.points[BORDER])
        misses = points - levels
        either_side = min(np.count_nonzero(misses > 0), np.count_nonzero(misses < 0))
        if either_side < misses.size / 4 or not self.least < compute_quantile(np.abs(misses)) < 0.1:
            return False
        # A flat area stays near the grid however it is resized. Only detail tells.
        detailed = np.ptp(levels.reshape(-1, 4, 3), axis=1) > 0
        sizes = np.abs(misses).reshape(-1, 4, 3).max(1)[detailed]
        if len(sizes) < detailed.size / 4 or compute_quantile(sizes) > 0.25:
            return False
        # Half precision also misses the grid, but by the same amount at each level.
        return len(np.unique(points)) > 1.3 * len(np.unique(levels)) + 8

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        points = neighborhood.query.points
        if len(neighborhood) < self.neighbours or not neighborhood.query.is_off_grid:
            return None
        sizes = row_rms(neighborhood.point_changes.reshape(len(neighborhood), -1))
        rows = sizes.argsort()[: np.count_nonzero(sizes < self.most)]
        if len(rows) < self.neighbours or sizes[rows[0]] < self.least:
            return None
        first, second, last = sizes[rows[[0, 1, self.neighbours - 1]]]
        hub = first < self.hub * second and last < 1.1 * second
        if not hub and not self.is_present_in(neighborhood.query):
            return None
        change = neighborhood.point_changes[rows[0]]
        if np.count_nonzero(change[BORDER]) < 0.6 * change[BORDER].size:
            return None
        causes = np.concatenate([neighborhood.point_changes[rows[1:]] - change, points[None]])
        if kurtosis(change) > 8 or compute_unexplained_fraction(change, causes) < self.novelty:
            return None
        return first, len(rows)
