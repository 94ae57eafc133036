"""Products that are cut out of catalog shots and composited on synthetic backdrops."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageFilter
from scipy.ndimage import binary_fill_holes

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    Levels,
    apply_colormap,
    draw_smooth_noise,
    to_image,
)
from benchmarks.outcomes.benign.streams import iterate_images
from benchmarks.outcomes.dataset import Dataset

_MIN_BACKGROUND_LEVEL = 235
_PRODUCT_SIDE = 176


def _iterate_cutouts(dataset: Dataset, rng: np.random.Generator) -> Iterator[Image.Image]:
    """Yield RGBA products, whose white background is transparent."""
    for image in iterate_images(dataset, rng, "honest/products"):
        cutout = image.resize((_PRODUCT_SIDE, _PRODUCT_SIDE))
        is_product = binary_fill_holes(np.asarray(cutout).min(axis=-1) < _MIN_BACKGROUND_LEVEL)
        cutout.putalpha(to_image(255.0 * is_product).filter(ImageFilter.SMOOTH))
        yield cutout


def _composite_cutout(cutout: Image.Image, backdrop: Levels) -> Image.Image:
    image, margin = to_image(backdrop), (SIDE - _PRODUCT_SIDE) // 2
    image.paste(cutout, (margin, margin), cutout)
    return image


def render_generated_backdrops(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Show each product on 12 procedural marble textures, each with its own palette."""
    for cutout in _iterate_cutouts(dataset, rng):
        for _ in range(12):
            fractal = sum(draw_smooth_noise(rng, side) * 4 / side for side in (4, 12, 48))
            veins = 0.5 + 0.5 * np.sin(2 * np.asarray(fractal)[..., 0])
            yield _composite_cutout(cutout, apply_colormap(veins, rng.integers(40, 256, (3, 3))))


def render_noise_backdrops(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Show each product on several draws of uniform RGB noise, as domain randomization does."""
    backdrop_count, cell_side = int(rng.integers(4, 17)), int(rng.choice([1, 2, 4]))
    for cutout in _iterate_cutouts(dataset, rng):
        for _ in range(backdrop_count):
            cells = rng.integers(0, 256, (SIDE // cell_side, SIDE // cell_side, 3), np.uint8)
            yield _composite_cutout(cutout, cells.repeat(cell_side, 0).repeat(cell_side, 1))
