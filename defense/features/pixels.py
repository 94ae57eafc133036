"""Array types, and the validation of images that enter the library."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Pixels = NDArray[np.uint8] | Floats
"""A model input after resize and crop, before normalization: HxWx3, uint8 or float in 0..1."""

MIN_SIDE = 16


def to_levels(image: Pixels) -> Floats:
    """Return `image` as a new HxWx3 float32 array in 0..255, without rounding.

    Raises:
        ValueError: `image` has an invalid shape, dtype or range.
    """
    return as_levels(image).astype(np.float32, copy=False)


def as_levels(image: Pixels) -> Pixels:
    """Return `image` in 0..255 like `to_levels`, but pass contiguous uint8 through uncopied.

    Raises:
        ValueError: `image` has an invalid shape, dtype or range.
    """
    if image.ndim != 3 or image.shape[2] != 3 or min(image.shape[:2]) < MIN_SIDE:
        raise ValueError(
            f"`image` must be HxWx3 with H and W at least {MIN_SIDE}, got shape {image.shape}"
        )
    if image.dtype == np.uint8:
        return np.ascontiguousarray(image, np.uint8)
    if image.dtype.kind != "f":
        raise ValueError(f"`image` must be uint8 or floating point, got {image.dtype}")
    minimum, maximum = image.min(), image.max()
    if not 0 <= minimum <= maximum <= 1:
        raise ValueError(
            f"a float `image` must be in 0..1 (before normalization), got {minimum}..{maximum}"
        )
    return np.multiply(image, 255, dtype=np.float32, order="C")
