"""A query's nearest neighbors in a history, and its differences from them."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from defense.features.pixels import Floats
from defense.features.query_features import FIXED_POINT_SCALE, QueryFeatures
from defense.features.sampling import PATCH_COUNT
from defense.features.statistics import compute_color_power, compute_mean_colors, kurtosis, row_rms
from defense.history.log_replica import LogReplica, Records
from defense.similarity.knn import DistanceScan, find_nearest

_GLOBAL_NEIGHBOR_COUNT = 5
_NEIGHBOR_COUNTS = {"global": _GLOBAL_NEIGHBOR_COUNT, "frame": 2, "texture": 1, "center": 2}


class Neighborhood:
    """The union of a query's nearest neighbors under each embedding.

    Arrays have one row per neighbor unless stated otherwise. A change is the query minus the
    neighbor, in 8-bit levels. With an empty history the length is 0, and only `query`, `history`,
    `indexes` and `cache` are set.
    """

    def __init__(self, query: QueryFeatures, history: LogReplica, scan: DistanceScan) -> None:
        self.query = query
        self.history = history
        self.indexes: list[int] = []
        """The neighbors' indexes in the history."""
        self.cache: dict[object, Any] = {}
        """Results memoized by `cache_per_query`."""
        if not len(history):
            return
        embedding_distances = scan(
            [(query.embeddings[name], history[name]) for name in _NEIGHBOR_COUNTS]
        )
        self.global_distances, self.frame_distances = embedding_distances[:2]
        """The global and frame embedding distances to every entry in the history."""
        candidates = [
            *chain(*map(find_nearest, embedding_distances, _NEIGHBOR_COUNTS.values(), strict=True))
        ]
        self.nearest_frame_distance = float(
            self.frame_distances[candidates[min(_GLOBAL_NEIGHBOR_COUNT, len(history))]]
        )
        # Include the cluster's latest entry, which stores the longest near-duplicate chain.
        is_in_cluster = self.global_distances <= 2 * self.global_distances[candidates[0]]
        candidates.append(int(is_in_cluster.nonzero()[0][-1]))
        self.indexes = list(dict.fromkeys(candidates))
        self.records: Records = history.get_records(self.indexes)

        self.thumbnail_changes = query.thumbnail - decode_fixed_point(self.records["thumbnail"])
        self.thumbnail_distances = row_rms(self.thumbnail_changes.reshape(len(self), -1))
        """The RMS change of the thumbnail."""
        self.rows_by_distance: list[int] = self.thumbnail_distances.argsort().tolist()
        """Row indexes sorted by ascending thumbnail distance."""
        self.nearest_distance = float(self.thumbnail_distances[self.rows_by_distance[0]])
        self.nearest_change: Floats = self.thumbnail_changes[self.rows_by_distance[0]]
        """The thumbnail change from the nearest neighbor."""
        self.change_kurtosis = kurtosis(self.nearest_change)

        self.points = decode_fixed_point(self.records["points"])
        self.point_changes = query.points - self.points
        cells = self.records["cells"].astype(np.float32)
        self.cell_changes: Floats = np.subtract(query.cells, cells, out=cells)
        patches = self.cell_changes.reshape(len(self), PATCH_COUNT, -1)
        self.cell_squared_errors: Floats = np.vecdot(patches, patches)
        """Neighbors x PATCH_COUNT sums of squared cell changes."""
        self.color_changes = compute_mean_colors(self.cell_changes)
        """Neighbors x PATCH_COUNT x 3 changes of each patch's mean color."""
        total_power = self.cell_squared_errors / patches.shape[2]
        detail_power = total_power - compute_color_power(self.color_changes)
        self.detail_distances: Floats = np.sqrt(np.abs(detail_power))
        """Neighbors x PATCH_COUNT RMS changes, excluding the change of mean color."""

    def __len__(self) -> int:
        return len(self.indexes)

    @property
    def hub_digest(self) -> int:
        """The nearest neighbor's digest if it is much closer than the others, otherwise 0.

        A noiseless image is closer to its noisy copies than they are to each other, by sqrt(2).
        """
        if not len(self):
            return 0
        typical_distance = self.thumbnail_distances[
            self.rows_by_distance[: _GLOBAL_NEIGHBOR_COUNT - 1][-1]
        ]
        is_hub = len(self) == 1 or self.nearest_distance < 0.88 * typical_distance
        return int(self.records["digest"][self.rows_by_distance[0]]) if is_hub else 0

    def compute_offsets(self, indexes: NDArray[np.intp]) -> Floats:
        """Return the global embeddings at history `indexes`, minus the query's."""
        return np.asarray(self.history["global"].take(indexes, 0) - self.query.embeddings["global"])


def decode_fixed_point(fixed_point: NDArray[np.generic]) -> Floats:
    """Convert a record's fixed-point thumbnail or points to float32 8-bit levels."""
    return np.asarray(np.multiply(fixed_point, 1 / FIXED_POINT_SCALE, dtype=np.float32))


def cache_per_query[S, Q: (QueryFeatures, Neighborhood), T](
    method: Callable[[S, Q], T],
) -> Callable[[S, Q], T]:
    """Memoize `method` per instance and query, for results that several callers need."""

    def cached_method(instance: S, query: Q) -> T:
        if (key := (method, id(instance))) not in query.cache:
            query.cache[key] = method(instance, query)
        result: T = query.cache[key]
        return result

    return cached_method
