"""Pairs of queries, x + d and x - d, around one midpoint.

Catches NES and two-sided gradient estimates. The closest honest traffic is Kernel SHAP, and nudges
to either side. Their changes are tied to the picture, so that all are large in the same places.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from defense.features.pixels import Floats
from defense.features.statistics import are_uncorrelated, rms, row_rms
from defense.signals.signal import Figures
from defense.similarity.knn import compute_l2_distances
from defense.similarity.neighborhood import Neighborhood, decode_fixed_point


@dataclass(frozen=True)
class AntitheticPairs:
    name: ClassVar[str] = "antithetic_pairs"
    figure_names: ClassVar[tuple[str, ...]] = ("pairs", "step")
    message_template: ClassVar[str] = (
        "it completes one of {pairs:.0f} pairs of queries that step to opposite sides of one "
        "image, in random directions, by {step:.2g} levels of the thumbnail"
    )

    weight: float = 1.6
    pairs: int = 3
    closure: float = 0.5
    apart: float = 1.08
    """How many times further apart partners are than any other two."""
    most: float = 40.0
    window: int = 128

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if len(neighborhood) < 2 * self.pairs - 1 or neighborhood.nearest_distance > self.most:
            return None
        if neighborhood.change_kurtosis > 12:
            return None
        positions = (neighborhood.global_distances < 3 * neighborhood.nearest_distance).nonzero()[
            0
        ][-self.window :]
        if len(positions) < 2 * self.pairs - 1:
            return None
        return self._by_midpoint(
            neighborhood, positions, neighborhood.compute_offsets(positions)
        ) or self._by_distance(neighborhood, positions[1 - 2 * self.pairs :])

    def _by_distance(self, neighborhood: Neighborhood, latest: NDArray[np.intp]) -> Figures | None:
        """Files blur a pair's midpoint, but partners stay further apart than any other two."""
        lengths = neighborhood.global_distances[latest].tolist()
        if lengths[-1] < 0.95 * sum(lengths) / len(lengths):
            return None
        earlier = (
            decode_fixed_point(neighborhood.history.get_records(latest)["thumbnail"])
            - neighborhood.query.thumbnail
        )
        rows = earlier.reshape(len(latest), -1)
        *others, last = np.vecdot(rows, rows).tolist()
        if last <= self.apart**2 * max(others):
            return None
        rows = np.concatenate([rows, np.zeros_like(rows[:1])])
        gram = rows @ rows.T
        between = np.sqrt(
            np.abs(gram.diagonal() + gram.diagonal()[:, None] - 2 * gram) / rows[0].size
        )
        pair = np.arange(len(rows)) // 2
        partners = between[::2, 1::2].diagonal()
        strangers = between[pair[:, None] != pair]
        furthest = strangers.max()
        if furthest > 1.25 * strangers.min() or partners.min() <= self.apart * furthest:
            return None
        thumbnails = rows.reshape(-1, *earlier.shape[1:])
        if not are_uncorrelated(thumbnails[::2] - thumbnails[1::2]):
            return None
        return self.pairs, rms(partners) / 2

    def _by_midpoint(
        self, neighborhood: Neighborhood, positions: NDArray[np.intp], cluster: Floats
    ) -> Figures | None:
        # The query is at 0, so its partner is at twice the cluster's centre.
        gaps = compute_l2_distances(
            np.full(len(cluster), 2 / len(cluster), np.float32) @ cluster, cluster
        )
        partner = gaps.argmin()
        if 2 * gaps[partner] > neighborhood.global_distances[positions[partner]]:
            return None
        arms = cluster - cluster[partner] / 2
        squares = np.vecdot(arms, arms)
        alike = np.flatnonzero((squares < 2 * squares[partner]) & (squares > squares[partner] / 2))
        if len(alike) < 2 * self.pairs - 1:
            return None
        misses = squares[alike, None] + squares[alike] + 2 * arms[alike] @ arms[alike].T
        firsts, seconds = np.nonzero(misses < (1.5 * self.closure) ** 2 * squares[partner])
        firsts, seconds = alike[firsts[firsts < seconds]], alike[seconds[firsts < seconds]]
        if len(firsts) < self.pairs - 1:
            return None
        chosen = [partner, *firsts[1 - self.pairs :], *seconds[1 - self.pairs :]]
        thumbnails = decode_fixed_point(
            neighborhood.history.get_records(positions[chosen])["thumbnail"]
        )
        query, (ones, others) = neighborhood.query.thumbnail, np.split(thumbnails[1:], 2)
        arm = query - thumbnails[0]
        misses = (ones + others - query - thumbnails[0]).reshape(len(ones), -1)
        if 2 * row_rms(misses).max() >= self.closure * rms(arm):
            return None
        return (
            (len(firsts) + 1, rms(arm) / 2) if are_uncorrelated([arm, *(ones - others)]) else None
        )
