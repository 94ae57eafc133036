"""Quantizes the scores of near-duplicate queries, to defeat gradient estimation."""

import numpy as np
from numpy.typing import NDArray

from defense.features.pixels import Floats

_QUANTIZATION_STEPS = 50


def top_scores(scores: Floats, k: int, rounded: bool) -> tuple[list[int], list[float]]:
    """Return the indexes of the `k` highest probabilities, descending, and their values.

    Args:
        scores: One probability per class.
        k: The number of classes to return.
        rounded: Round the values to multiples of 0.02. The top class stays first, and other ties
            are ordered by index, because their true order would leak what rounding removes.
    """
    order: NDArray[np.intp] = np.argsort(-scores, kind="stable")[:k]
    if not rounded:
        return order.tolist(), scores[order].tolist()
    quantized = np.rint(scores.astype(float) * _QUANTIZATION_STEPS)
    order[1:] = order[1:][np.lexsort((order[1:], -quantized[order[1:]]))]
    return order.tolist(), (quantized[order] / _QUANTIZATION_STEPS).tolist()
