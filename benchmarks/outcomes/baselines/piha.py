"""PIHA (Choi, Shin and Choi, 2023).

The parameters are those of the ImageNet configuration in OARS (Feng et al., CCS 2023).
"""

import numpy as np
from numpy.typing import NDArray
from skimage.feature import local_binary_pattern

from defense import Verdict
from defense.features.pixels import Floats, Pixels, to_levels

BLOCK_SIZE = 7
MAX_HAMMING_DISTANCE = 0.05
"""The fraction of the blocks in which two matching hashes may differ."""
HUE_LEVELS = 180
"""The range of the hue in an 8-bit HSV image."""
_BLUR_EDGE_TO_CENTER_RATIO = np.float32(np.exp(-0.5))
"""Of a 3x3 Gaussian kernel with sigma 1."""


class Piha:
    """Refuses a query whose perceptual hash is near that of any earlier query."""

    def __init__(self) -> None:
        self._history = bytearray()

    def check(self, account: str, image: Pixels) -> Verdict:
        """Check a query and add it to the history, even if it is refused. `account` is ignored."""
        image_hash = compute_perceptual_hash(image)
        differs = np.frombuffer(self._history, np.uint8).reshape(-1, image_hash.size) != image_hash
        difference_counts = np.bitwise_count(np.packbits(differs, axis=1)).sum(1, np.uint16)
        min_difference_count = difference_counts.min(initial=image_hash.size)
        if min_difference_count:
            self._history += image_hash.tobytes()
        is_match = min_difference_count <= MAX_HAMMING_DISTANCE * image_hash.size
        return Verdict("refuse" if is_match else "allow")


def compute_perceptual_hash(image: Pixels) -> NDArray[np.uint8]:
    """Return the local binary pattern of each block's sum of hues, after a Gaussian blur."""
    hue = _compute_hue(_blur_channels(to_levels(image).transpose(2, 0, 1)))
    row_count, column_count = (side // BLOCK_SIZE for side in hue.shape)
    hue = hue[: row_count * BLOCK_SIZE, : column_count * BLOCK_SIZE]
    row_sums = hue.reshape(row_count, BLOCK_SIZE, -1).sum(1)
    block_sums = row_sums.reshape(row_count, column_count, BLOCK_SIZE).sum(2).astype(np.int32)
    return np.asarray(local_binary_pattern(block_sums, 8, 1), np.uint8).ravel()


def _blur_channels(channels: Floats) -> Floats:
    """Blur 3xHxW `channels`. The kernel is not normalized, because the hue is scale-invariant."""
    padded = np.pad(np.ascontiguousarray(channels), ((0, 0), (1, 1), (1, 1)), "reflect")
    rows = padded[:, 1:-1] + _BLUR_EDGE_TO_CENTER_RATIO * (padded[:, :-2] + padded[:, 2:])
    return rows[..., 1:-1] + _BLUR_EDGE_TO_CENTER_RATIO * (rows[..., :-2] + rows[..., 2:])


def _compute_hue(channels: Floats) -> Floats:
    """Return the HxW hue of 3xHxW `channels`, rounded to 0..`HUE_LEVELS`. Gray has hue 0."""
    red, green, blue = channels
    maximum = channels.max(0)
    chroma = np.maximum(maximum - channels.min(0), np.finfo(np.float32).tiny)
    scaled_sextant = np.where(
        red == maximum,
        green - blue + 6 * chroma * (green < blue),
        np.where(green == maximum, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    return np.asarray(np.rint(scaled_sextant / chroma * (HUE_LEVELS / 6)), np.float32)
