"""Derives the positions of 64 sampled patches from the secret."""

import hashlib

import numpy as np
from numpy.typing import NDArray

PATCH_COUNT, PATCH_DEPTH, PATCH_LENGTH = 64, 4, 16
"""A patch is PATCH_DEPTH x PATCH_LENGTH pixels, parallel to the nearest side of the image."""

BORDER = slice(0, 32)
"""Eight patches per side, in order around the image. An adversarial frame covers them."""
INNER = slice(32, 56)
"""The patches between the border and the center, outermost first."""
INNER_BAND = slice(32, 44)
"""The outer half of `INNER`, which covers a frame that is inset from the border."""
CENTER = slice(56, 64)
"""The patches in the central eighth of the image, which a frame does not cover."""
INTERIOR = slice(INNER.start, CENTER.stop)

_POSITION_SEED = "patches"
"""Frozen: together with the secret, this string derives the patch positions."""
_PATCH_INDEXES = np.arange(PATCH_COUNT)
_SIDES = np.where(BORDER.stop > _PATCH_INDEXES, _PATCH_INDEXES // 8, _PATCH_INDEXES % 4)
IS_HORIZONTAL = _SIDES % 2 == 0
"""Marks the patches that are parallel to the top and bottom sides."""


def derive_uniform_values(secret: bytes, purpose: str, count: int) -> NDArray[np.float64]:
    """Derive `count` uniform values in [0, 1) from `secret` and `purpose`.

    It uses SHAKE-256 because NumPy's generators may change between versions, and all replicas must
    derive the same values.
    """
    stream = hashlib.shake_256(purpose.encode() + b"\0" + secret).digest(4 * count)
    return np.asarray(np.frombuffer(stream, "<u4") / 2**32)


def compute_patch_indexes(secret: bytes, height: int, width: int) -> NDArray[np.intp]:
    """Return PATCH_COUNT x PATCH_DEPTH x PATCH_LENGTH x 3 indexes into the flattened image."""
    samples = derive_uniform_values(secret, _POSITION_SEED, 2 * PATCH_COUNT)
    tangent_fraction, normal_fraction = samples.reshape(2, PATCH_COUNT)
    side_length = np.where(IS_HORIZONTAL, width, height)
    normal_length = np.where(IS_HORIZONTAL, height, width)

    # Stratified sampling: no secret can leave a region of the image unsampled.
    inset = np.empty(PATCH_COUNT)
    inset[BORDER] = normal_fraction[BORDER] * 0.013
    inset[INNER] = 0.03 + 0.37 * ((np.arange(24) + normal_fraction[INNER]) / 24) ** 1.5
    inset[CENTER] = 0.44 + 0.045 * (np.arange(8) // 4 + normal_fraction[CENTER]) / 2
    tangent_fraction[BORDER] = (_PATCH_INDEXES[BORDER] % 8 + tangent_fraction[BORDER]) / 8
    start_range = np.maximum(side_length * (1 - 2 * inset) - PATCH_LENGTH, 0)
    start = np.minimum(
        inset * side_length + tangent_fraction * start_range, side_length - PATCH_LENGTH
    )

    # Pixel offsets perpendicular and parallel to each patch's side of the image.
    normal_start = (inset * normal_length).astype(np.intp)
    normal = normal_start[:, None, None] + np.arange(PATCH_DEPTH)[:, None]
    tangent = start.astype(np.intp)[:, None, None] + np.arange(PATCH_LENGTH)
    side = _SIDES[:, None, None]
    rows = np.choose(side, [normal, tangent, height - 1 - normal, height - 1 - tangent])
    columns = np.choose(side, [tangent, width - 1 - normal, width - 1 - tangent, normal])
    return np.asarray(3 * (rows * width + columns)[..., None] + np.arange(3))
