"""The hierarchical sign flips that SignHunter and RayS share."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from attack_client.program import FloatArray


def generate_blocks(element_count: int) -> Iterator[slice]:
    """Yield the whole range, its halves, its quarters and so on to single elements; then repeat."""
    while True:
        for depth in range((element_count - 1).bit_length() + 1):
            block_count = min(2**depth, element_count)
            bounds = (index * element_count // block_count for index in range(block_count + 1))
            yield from (slice(start, stop) for start, stop in pairwise(bounds))


def flip_block(signs: FloatArray, block: slice) -> FloatArray:
    """Return a copy of HxWx3 `signs` with `block` negated, indexed in channel-major order."""
    flipped = np.array(signs.transpose(2, 0, 1), order="C")
    flipped.reshape(-1)[block] *= -1
    return np.stack(list(flipped), axis=2)
