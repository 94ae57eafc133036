"""Calibrates rho on benign images (section 4.1)."""

import numpy as np

from defense.features.pixels import Floats
from defense.paper.detector import DEFAULT_K, compute_mean_distance

FALSE_POSITIVE_RATE = 0.001
_PERMUTATION_COUNT = 10


def calibrate_rho(
    embeddings: Floats,
    history_length: int,
    rng: np.random.Generator,
    k: int = DEFAULT_K,
    false_positive_rate: float = FALSE_POSITIVE_RATE,
) -> float:
    """Return the rho that flags `false_positive_rate` of the queries in shuffled streams.

    Args:
        embeddings: N x D embeddings of benign images.
        history_length: The number of preceding queries that each query is compared with.
        rng: The source of the permutations.
        k: The number of nearest neighbors.
        false_positive_rate: The target fraction of flagged queries.

    Raises:
        ValueError: `embeddings` has at most `k` distinct rows.
    """
    # Duplicate files have distance 0 and would bias rho downward.
    unique_embeddings = np.unique(embeddings, axis=0)
    if len(unique_embeddings) <= k:
        raise ValueError(
            f"calibration requires more than k = {k} distinct images, got {len(unique_embeddings)}"
        )
    distances = [
        compute_mean_distance(stream[index], stream[max(0, index - history_length) : index], k)
        for stream in (rng.permutation(unique_embeddings) for _ in range(_PERMUTATION_COUNT))
        for index in range(k, len(stream))
    ]
    return float(np.quantile(distances, false_positive_rate, method="lower"))
