"""Exact nearest-neighbor search: FAISS on the CPU, and cross-account batches on a GPU."""

from collections.abc import Callable, Sequence
from functools import partial

import faiss
import numpy as np
import torch

from defense.features.pixels import Floats
from defense.runtime.batching import DynamicBatcher

Searches = Sequence[tuple[Floats, Floats]]
"""Pairs of a D-dimensional query and N x D rows. All callers must use the same sequence of Ds."""
DistanceScan = Callable[[Searches], Sequence[Floats]]
"""Returns each query's L2 distance to each of its rows."""


def create_scan(device: torch.device) -> DistanceScan:
    """Return the distance scan implementation for `device`."""
    return scan_on_cpu if device.type == "cpu" else create_batched_scan(device)


def scan_on_cpu(searches: Searches) -> list[Floats]:
    return [compute_l2_distances(*search) for search in searches]


def create_batched_scan(device: torch.device) -> DistanceScan:
    """Return a scan that batches concurrent calls on `device`.

    It uses torch because FAISS batches queries against only one index, and each account has its
    own.
    """
    return DynamicBatcher[Searches, Sequence[Floats]](partial(_scan_batch, device))


def compute_l2_distances(query: Floats, rows: Floats) -> Floats:
    """Return the L2 distance from `query` to each of the N x D `rows`."""
    squared = np.empty(len(rows), np.float32)
    query, rows = np.ascontiguousarray(query, np.float32), np.ascontiguousarray(rows, np.float32)
    pointers = map(faiss.swig_ptr, (squared, query, rows))
    faiss.fvec_L2sqr_ny(*pointers, rows.shape[1], len(rows))  # type: ignore[attr-defined]
    return np.sqrt(squared)


def find_nearest(distances: Floats, k: int) -> list[int]:
    """Return the indexes of the `k` smallest `distances`, ascending, with ties by lowest index."""
    remaining, indexes = distances.copy(), []
    for _ in range(min(k, len(remaining))):
        indexes.append(int(remaining.argmin()))
        remaining[indexes[-1]] = np.inf
    return indexes


def _scan_batch(device: torch.device, batch: list[Searches]) -> list[tuple[Floats, ...]]:
    """Return the distances for each caller in `batch`.

    It subtracts directly, because the dot-product expansion loses small distances to cancellation.
    """
    results = []
    for searches in zip(*batch, strict=True):
        queries, tables = zip(*searches, strict=True)
        row_counts = np.array([len(rows) for rows in tables])
        query_vectors, rows, caller_indexes = (
            torch.from_numpy(array).to(device)
            for array in (
                np.stack(queries),
                np.concatenate(tables),
                np.arange(len(batch)).repeat(row_counts),
            )
        )
        l2_distances = (
            torch.linalg.vector_norm(rows - query_vectors[caller_indexes], dim=1).cpu().numpy()
        )
        results.append(np.split(l2_distances, row_counts.cumsum()[:-1]))
    return list(zip(*results, strict=True))
