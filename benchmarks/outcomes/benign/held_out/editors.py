"""Versions of one image from watermarking, rendering and image generation tools.

A photo stands in for the final image, and no neural network runs: each function reproduces the
structure of the differences between versions.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageFilter

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    advance_noise,
    blend,
    compute_radius,
    draw_noise,
    draw_smooth_noise,
    from_radiance,
    resize_square,
    to_image,
    to_radiance,
    upsample_field,
)

_MESSAGE_BIT_COUNT = 100
_MESSAGE_GRID_SIDE = 50
_LATENT_SIDE = 64
_FIREFLIES_PER_PASS = 15


def embed_learned_watermarks(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Give each recipient a residual like that of a StegaStamp encoder.

    A fixed dense layer maps the message to a coarse color pattern, which is upsampled and made
    strongest where texture hides it.
    """
    levels = resize_square(image)
    edges = image.convert("L").filter(ImageFilter.FIND_EDGES).filter(ImageFilter.GaussianBlur(3))
    strength = rng.uniform(2, 5) * (0.4 + resize_square(edges)[..., None] / 30).clip(0, 2)
    weights = rng.standard_normal((3 * _MESSAGE_GRID_SIDE**2, _MESSAGE_BIT_COUNT), np.float32)
    for _ in range(100):
        message = 2 * rng.integers(0, 2, _MESSAGE_BIT_COUNT).astype(np.float32) - 1
        pattern = np.tanh(weights @ message / _MESSAGE_BIT_COUNT**0.5)
        yield levels + strength * upsample_field(pattern.reshape(_MESSAGE_GRID_SIDE, -1, 3))


def render_progressively(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield a path tracer's preview after each pass: the mean of heavy-tailed light samples."""
    radiance = to_radiance(resize_square(image))
    total = np.zeros_like(radiance)
    for pass_count in range(1, int(rng.integers(48, 129))):
        total += radiance * rng.standard_exponential((SIDE, SIDE, 1), np.float32)
        rows, columns = rng.integers(0, SIDE, (2, _FIREFLIES_PER_PASS))
        total[rows, columns] += rng.exponential(3, (_FIREFLIES_PER_PASS, 3))
        yield from_radiance(total / pass_count)


def render_diffusion_previews(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield an ancestral sampler's upscaled latent after each step, and then the final image."""
    latent = resize_square(image, _LATENT_SIDE) / 127.5 - 1
    noise = draw_noise(rng, _LATENT_SIDE)
    for angle in np.linspace(0, np.pi / 2, int(rng.integers(20, 51)), endpoint=False):
        noise = advance_noise(noise, 0.9, rng)
        preview = np.sin(angle) * latent + 0.5 * np.cos(angle) * noise
        yield to_image(127.5 * (preview + 1)).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    yield image


def render_inpainting_candidates(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Fill one brushed region with content from different parts of the photo."""
    levels, radius = resize_square(image), compute_radius(*rng.uniform(-0.5, 0.5, 2).tolist())
    outline = rng.uniform(0.2, 0.45) + 0.05 * draw_smooth_noise(rng, 8)
    opacity = (15 * (outline - radius)).clip(0, 1)
    yield image
    for shift in rng.integers(-70, 71, (24, 2)):
        yield blend(levels, np.roll(levels, shift, (0, 1)), opacity)


def sweep_palette_size(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield a PNG optimizer's candidates: shrinking palettes, without and with dithering."""
    for color_count in range(256, 7, -int(rng.integers(6, 17))):
        undithered = image.quantize(color_count, Image.Quantize.FASTOCTREE)
        yield from (undithered, image.quantize(palette=undithered))
