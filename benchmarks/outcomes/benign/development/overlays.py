"""Versions of one photo that differ in a watermark or an annotation."""

from collections.abc import Iterator
from itertools import product
from string import ascii_lowercase

import numpy as np
from PIL import Image, ImageDraw
from scipy.fft import idctn

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import SIDE, draw_color, load_font, resize_square

_VERSION_COUNT = 65
_WATERMARK_FREQUENCY_RANGE = (16, 96)


def _create_text_mask(positions: list[tuple[int, int]], font_size: int) -> Image.Image:
    mask = Image.new("L", (SIDE, SIDE))
    canvas = ImageDraw.Draw(mask)
    for position in positions:
        canvas.text(position, "PROOF", 255, load_font(font_size))
    return mask


def _apply_watermark(
    image: Image.Image, mask: Image.Image, opacity: float, color: str | tuple[int, ...] = "white"
) -> Image.Image:
    opaque = Image.composite(Image.new("RGB", image.size, color), image, mask)
    return Image.blend(image, opaque, opacity)


def sweep_watermark_opacity(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    mask = _create_text_mask([(70, 110)], 36)
    for opacity in np.linspace(0, rng.uniform(0.3, 0.9), _VERSION_COUNT):
        yield _apply_watermark(image, mask, opacity)


def vary_tiled_watermark(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    mask = _create_text_mask(list(product(range(0, SIDE, 64), range(0, SIDE, 20))), 20)
    for opacity in rng.permutation(np.linspace(0, rng.uniform(0.3, 0.9), _VERSION_COUNT)):
        yield _apply_watermark(image, mask, opacity)


def move_watermark(
    image: Image.Image, rng: np.random.Generator, *, is_colored: bool
) -> Iterator[Output]:
    for left, top in rng.integers(10, 170, (_VERSION_COUNT, 2)).tolist():
        color = draw_color(rng) if is_colored else "white"
        yield _apply_watermark(image, _create_text_mask([(left, top)], 36), 0.25, color)


def embed_invisible_watermarks(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Give each recipient a spread-spectrum mark: random signs on mid-band luma DCT terms."""
    levels, watermark_rms = resize_square(image), rng.uniform(1, 4)
    frequency = np.hypot(*np.indices((SIDE, SIDE)))
    min_frequency, max_frequency = _WATERMARK_FREQUENCY_RANGE
    is_in_band = (min_frequency <= frequency) & (frequency < max_frequency)
    amplitudes = (is_in_band * watermark_rms / is_in_band.mean() ** 0.5).astype(np.float32)
    for _ in range(_VERSION_COUNT):
        signs = 2 * rng.integers(0, 2, amplitudes.shape, np.int8) - 1
        yield levels + idctn(signs * amplitudes, norm="ortho")[..., None]


def highlight_regions(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield the photo, and then copies with one translucent box each."""
    yield image
    for left, top, side in rng.integers(20, 120, (60, 3)).tolist():
        highlighted, color = image.copy(), (*draw_color(rng), int(rng.integers(20, 90)))
        ImageDraw.Draw(highlighted, "RGBA").rectangle((left, top, left + side, top + side), color)
        yield highlighted


def record_typing(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield a screen recording, in which colored text grows by one letter per frame."""
    screen = Image.new("RGB", (3 * SIDE, 3 * SIDE))
    screen.paste(image, (2 * SIDE, 2 * SIDE))
    canvas = ImageDraw.Draw(screen)
    for row, column in product(range(4), range(25)):
        color = ("red", "lime", "blue", "white")[(row + column // 5) % 4]
        letter = ascii_lowercase[rng.integers(len(ascii_lowercase))]
        canvas.text((70 + 7 * column, 70 + 12 * row), letter, color, load_font())
        yield screen.reduce(3)
