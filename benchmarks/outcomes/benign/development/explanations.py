"""Black-box explanation methods, which mask parts of one photo."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage
from skimage.segmentation import slic

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    draw_color,
    quantize,
    resize_square,
    upsample_field,
)


def slide_occlusion(image: Image.Image, rng: np.random.Generator, *, fill: str) -> Iterator[Output]:
    """Slide a square over the photo. Its `fill` is "gray", "black", "blur" or "color"."""
    side = int(rng.integers(12, 64))
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(10)))
    for top, left in product(range(16, SIDE - 32, max(16, side // 2)), repeat=2):
        occluded, box = np.array(image), np.s_[top : top + side, left : left + side]
        fills = {"gray": 128, "black": 0, "blur": blurred[box], "color": draw_color(rng)}
        occluded[box] = fills[fill]
        yield occluded


def mask_superpixels(
    image: Image.Image, rng: np.random.Generator, *, fill: str, is_paired: bool
) -> Iterator[Output]:
    """Replace random superpixels, as LIME does.

    Args:
        fill: "mean" for each superpixel's mean color, or "gray".
        is_paired: Also yield each mask's complement, as Kernel SHAP does.
    """
    levels = np.asarray(image)
    segments = slic(levels, int(rng.integers(15, 120)), start_label=0)
    labels = np.arange(segments.max() + 1)
    means = np.stack([ndimage.mean(levels[..., c], segments, labels) for c in range(3)], axis=-1)
    replacement = quantize(means[segments]) if fill == "mean" else np.full_like(levels, 128)
    for _ in range(75 if is_paired else 150):
        is_visible = rng.integers(0, 2, len(labels), np.bool_)[segments][..., None]
        yield np.where(is_visible, levels, replacement)
        if is_paired:
            yield np.where(is_visible, replacement, levels)


def apply_rise_masks(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Multiply the photo by upsampled random binary masks."""
    levels = resize_square(image)
    return (levels * upsample_field(rng.integers(0, 2, (7, 7, 1))).clip(0, 1) for _ in range(100))
