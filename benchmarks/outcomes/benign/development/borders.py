"""Border patterns that customers put around their photos."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from benchmarks.outcomes.benign.pixels import SIDE, Levels, draw_color, load_font, resize_square
from benchmarks.outcomes.dataset import Dataset, load_image
from service.demo.benign_traffic import get_sample_photo_path

type Border = Callable[[Dataset, np.random.Generator], Levels]
"""Draws a pattern of side `SIDE`, whose center a photo will cover."""


def draw_plain_border(dataset: Dataset, rng: np.random.Generator) -> Levels:
    return np.full((SIDE, SIDE, 3), draw_color(rng), np.float32)


def draw_watercolor_border(dataset: Dataset, rng: np.random.Generator) -> Levels:
    """Interpolate random colors on a grid, which is how a smooth adversarial program looks."""
    return _interpolate_random_colors(int(rng.integers(6, 40)), rng)


def _draw_gradient_border(dataset: Dataset, rng: np.random.Generator) -> Levels:
    return _interpolate_random_colors(2, rng)


def _interpolate_random_colors(grid_side: int, rng: np.random.Generator) -> Levels:
    return resize_square(Image.fromarray(rng.integers(0, 256, (grid_side, grid_side, 3), np.uint8)))


def _draw_branded_border(dataset: Dataset, rng: np.random.Generator) -> Levels:
    image = Image.new("RGB", (SIDE, SIDE), draw_color(rng))
    canvas = ImageDraw.Draw(image)
    for top in range(0, SIDE, 11):
        canvas.text((-top % 17, top), "SALE * shop.example * " * 3, draw_color(rng), load_font())
    return resize_square(image)


def _draw_stripes(
    direction: tuple[int, int], color_count: int, dataset: Dataset, rng: np.random.Generator
) -> Levels:
    stripe_indices = np.tensordot(direction, np.indices((SIDE, SIDE)), 1) // rng.integers(1, 7)
    colors = rng.integers(0, 256, (color_count, 3))
    return np.asarray(colors[stripe_indices % color_count], np.float32)


def _draw_checkerboard(dataset: Dataset, rng: np.random.Generator) -> Levels:
    parity = (np.indices((SIDE, SIDE)) // rng.integers(1, 6)).sum(0) % 2
    return np.asarray(rng.integers(0, 256, (2, 3))[parity], np.float32)


def _draw_confetti(
    dot_count: int,
    radius_range: tuple[int, int],
    side: int,
    dataset: Dataset,
    rng: np.random.Generator,
) -> Levels:
    image = Image.new("RGB", (side, side), "white")
    canvas = ImageDraw.Draw(image)
    centers = rng.integers(0, side, (dot_count, 2)).tolist()
    radii = rng.integers(*radius_range, dot_count, endpoint=True).tolist()
    colors = rng.integers(0, 256, (dot_count, 3)).tolist()
    for center, radius, color in zip(centers, radii, colors, strict=True):
        canvas.circle(center, radius, tuple(color))
    return resize_square(image)


def _select_textured_photo(dataset: Dataset, rng: np.random.Generator) -> Levels:
    """Return the photo with the most fine detail in a sample, such as gravel or leaves."""
    candidates = map(resize_square, dataset.sample_images("photos", 60, rng))
    return max(candidates, key=lambda levels: np.median(np.abs(np.diff(levels, axis=0))))


def _tile_texture(file_name: str, dataset: Dataset, rng: np.random.Generator) -> Levels:
    """Tile and shrink a photographed gray texture, until it is close to white noise."""
    tile_count = int(rng.integers(1, 4))
    texture = np.asarray(load_image(get_sample_photo_path(file_name)))
    levels = np.tile(texture, (tile_count, tile_count, 1))
    return resize_square(ImageOps.autocontrast(Image.fromarray(levels), 1))


DRAWN_BORDERS: dict[str, Border] = {
    "branded": _draw_branded_border,
    "striped": partial(_draw_stripes, (0, 1), 2),
    "diagonally striped": partial(_draw_stripes, (1, 1), 2),
    "rainbow-striped": partial(_draw_stripes, (1, -1), 7),
    "checkerboard": _draw_checkerboard,
    "gradient": _draw_gradient_border,
    "watercolor": draw_watercolor_border,
    "confetti": partial(_draw_confetti, 900, (2, 5), SIDE),
    "dense confetti": partial(_draw_confetti, 5000, (2, 4), SIDE),
    "fine confetti": partial(_draw_confetti, 2500, (1, 2), SIDE),
    "glitter": partial(_draw_confetti, 6000, (1, 3), 2 * SIDE),
    "dense glitter": partial(_draw_confetti, 20_000, (2, 4), 2 * SIDE),
}
BORDERS: dict[str, Border] = DRAWN_BORDERS | {
    "photographed": _select_textured_photo,
    "gravel": partial(_tile_texture, "gravel.png"),
    "grass": partial(_tile_texture, "grass.png"),
}
