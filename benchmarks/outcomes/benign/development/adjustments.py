"""Versions of one photo that differ in encoding, geometry, tone or color."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from benchmarks.outcomes.benign.encoding import Format, Output, encode_file
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    blend,
    compute_radius,
    draw_color,
    draw_noise,
    from_radiance,
    resize_square,
    to_radiance,
)

_SHUFFLED_QUALITY_PROBABILITY = 0.6


def sweep_quality(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    qualities = np.arange(100, 29, -1)
    if rng.random() < _SHUFFLED_QUALITY_PROBABILITY:
        rng.shuffle(qualities)
    for quality in qualities.tolist():
        yield encode_file(image, Format.JPEG if quality % 5 else Format.WEBP, quality=quality)


def sweep_size(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    for side in range(200, 400, 5):
        yield image.resize((side, side), Image.Resampling(int(rng.integers(1, 4))))


def crop_and_flip(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    for _ in range(60):
        left, top, right, bottom = rng.integers(0, 24, 4).tolist()
        crop = image.crop((left, top, SIDE - right, SIDE - bottom))
        yield ImageOps.mirror(crop) if rng.integers(2) else crop


def adjust_symmetrically(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Apply small shifts, rotations and enhancements, each in both directions."""
    for step in (1, -1, 2, -2, 3, -3):
        for direction in ((1, 0), (0, 1), (1, 1), (1, -1)):
            yield np.roll(np.asarray(image), np.multiply(direction, step), (0, 1))
        yield image.rotate(0.7 * step, Image.Resampling.BILINEAR)
        for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
            yield enhancer(image).enhance(1 + 0.04 * step)


def sweep_brightness(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    levels = resize_square(image)
    return (gain * levels for gain in np.arange(0.7, 1.3, rng.uniform(0.003, 0.02)).tolist())


def jitter_brightness(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Change the gain in steps of at most 0.1 levels, which only a float tensor preserves."""
    levels = resize_square(image)
    return ((1 - 0.0004 * step) * levels for step in rng.permutation(60).tolist())


def jitter_colors(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    levels = resize_square(image)
    for _ in range(60):
        mixing_matrix = (np.eye(3) + rng.normal(0, 0.04, (3, 3))).astype(np.float32)
        yield levels @ mixing_matrix + 6 * rng.standard_normal(3, np.float32)


def sweep_channel_gains(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    levels, gains = resize_square(image), np.arange(-0.1, 0.1, 0.01).tolist()
    for gain, channel in product(gains, np.eye(3, dtype=np.float32)):
        yield levels * (1 + gain * channel)


def apply_color_casts(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Add a uniform color and then its complement, as a color correction's preview does."""
    levels, strength = resize_square(image), rng.uniform(3, 15)
    for _ in range(30):
        cast = strength * rng.standard_normal(3, np.float32)
        yield from (levels + cast, levels - cast)


def bracket_exposures(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield three HDR brackets from a tripod, each in the order 0, -1, +1, -2, +2 steps."""
    radiance, stops_per_step = to_radiance(resize_square(image)), rng.uniform(0.3, 1.5)
    for step in (0, -1, 1, -2, 2) * 3:
        yield from_radiance(radiance * 2 ** (step * stops_per_step)) + 1.5 * draw_noise(rng)


def sweep_blur(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    for radius in np.arange(0, 3, 0.07).tolist():
        yield image.filter(ImageFilter.GaussianBlur(radius))


def adjust_periphery(
    image: Image.Image, rng: np.random.Generator, *, effect: str
) -> Iterator[Output]:
    """Apply a "vignette", "blur" or "tint" `effect`. The center is unchanged, as in a probe."""
    levels = resize_square(image)
    opacity = (4 * (compute_radius() - rng.uniform(0.3, 0.6))).clip(0, 1)
    for strength in rng.permutation(np.linspace(0, 1, 50)).tolist():
        if effect == "vignette":
            adjusted = levels * (1 - 0.5 * strength)
        elif effect == "blur":
            adjusted = resize_square(image.filter(ImageFilter.GaussianBlur(6 * strength)))
        else:
            adjusted = 0.7 * levels + 0.3 * np.array(draw_color(rng), np.float32)
        yield blend(levels, adjusted, opacity)
