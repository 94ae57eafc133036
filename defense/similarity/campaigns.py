"""Clusters suspicious queries that share a frame or an image, across accounts."""

import numpy as np
from numpy.typing import NDArray

from defense.features.pixels import Floats
from defense.features.query_features import EMBEDDING_DIMENSIONS, QueryFeatures

_MAX_RELATIVE_DISTANCE = 0.35
"""The maximum distance between linked embeddings, as a fraction of the embedding's norm."""
_MIN_LINK_RADIUS = 1.0
"""The minimum link radius, in 8-bit levels. A uniform frame has an embedding of norm 0."""


def compute_fingerprint(query: QueryFeatures) -> Floats:
    """Return the query's concatenated global and frame embeddings."""
    return np.concatenate([query.embeddings["global"], query.embeddings["frame"]])


def find_campaign(fingerprints: Floats, seed_mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a mask of the rows of `fingerprints` that are reachable from `seed_mask`.

    Links are transitive, because an adversarial program changes gradually during training.
    """
    adjacency = np.zeros((len(fingerprints),) * 2, bool)
    for embeddings in np.split(fingerprints, [EMBEDDING_DIMENSIONS["global"]], axis=1):
        squared_norms = np.vecdot(embeddings, embeddings)
        squared_radii = np.maximum(_MAX_RELATIVE_DISTANCE**2 * squared_norms, _MIN_LINK_RADIUS**2)
        adjacency |= (
            2 * embeddings @ embeddings.T - squared_norms > (squared_norms - squared_radii)[:, None]
        )
    visited, frontier = seed_mask.copy(), seed_mask
    while frontier.any():
        frontier = adjacency[frontier].any(0) & ~visited
        visited |= frontier
    return visited
