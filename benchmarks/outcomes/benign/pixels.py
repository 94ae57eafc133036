"""Pixel operations that several generators use."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFont

type Levels = NDArray[Any]
"""HxWx3 in 8-bit levels, not yet clipped to 0..255 or rounded."""
type Field = NDArray[Any]
"""HxW or HxWxC, in the units that its function states."""

SIDE = 256
"""The side in pixels of a generated image file, unless its generator says otherwise."""
TENSOR_SIDE = 224
GAMMA = 2.2


def quantize(levels: Levels) -> NDArray[np.uint8]:
    return np.asarray(np.rint(levels).clip(0, 255), np.uint8)


def to_image(source: Image.Image | Levels) -> Image.Image:
    if isinstance(source, Image.Image):
        return source
    return Image.fromarray(source if source.dtype == np.uint8 else quantize(source))


def resize_square(image: Image.Image, side: int = SIDE) -> Levels:
    """Return float32 levels, resized without preserving the aspect ratio."""
    return np.array(image.resize((side, side), Image.Resampling.BICUBIC), np.float32)


def to_radiance(levels: Levels) -> Field:
    """Convert gamma-encoded levels to linear light in 0..1."""
    return np.asarray((levels / 255) ** GAMMA)


def from_radiance(radiance: Field) -> Levels:
    return np.asarray(255 * radiance.clip(0, 1) ** (1 / GAMMA))


def upsample_field(field: Field, side: int = SIDE) -> Field:
    """Resize an HxWxC field bicubically, without clipping or rounding it."""
    planes = np.ascontiguousarray(field.transpose(2, 0, 1), np.float32)
    return np.stack([resize_square(Image.fromarray(plane), side) for plane in planes], axis=-1)


def blend(background: Levels, foreground: Levels | float, opacity: Field) -> Levels:
    return np.asarray(background + opacity * (foreground - background))


def compute_radius(center_x: float = 0, center_y: float = 0, side: int = SIDE) -> Field:
    """Return each pixel's distance from a center, HxWx1, where the image spans -1..1."""
    axis = np.linspace(-1, 1, side, dtype=np.float32)
    return np.asarray(np.hypot(axis[:, None] - center_y, axis - center_x)[..., None], np.float32)


def apply_colormap(values: Field, colors: NDArray[Any]) -> Levels:
    """Map HxW `values` in 0..1 to the gradient through `colors`, which is Nx3."""
    positions = np.linspace(0, len(colors) - 1, 256)
    table = [np.interp(positions, range(len(colors)), channel) for channel in colors.T]
    return np.array(table, np.float32).T.take(quantize(255 * values), axis=0)


def draw_color(rng: np.random.Generator) -> tuple[int, ...]:
    return tuple(rng.integers(0, 256, 3).tolist())


def draw_noise(rng: np.random.Generator, side: int = SIDE, channel_count: int = 3) -> Field:
    """Draw independent standard normal float32 values."""
    return rng.standard_normal((side, side, channel_count), np.float32)


def draw_smooth_noise(rng: np.random.Generator, grid_side: int, channel_count: int = 1) -> Field:
    """Draw standard normal values on a coarse grid, and upsample them to `SIDE`."""
    return upsample_field(draw_noise(rng, grid_side, channel_count))


def advance_noise(noise: Field, correlation: float, rng: np.random.Generator) -> Field:
    """Take one step of a first-order autoregressive process with unit variance."""
    innovation = rng.standard_normal(noise.shape, np.float32)
    return np.asarray(correlation * noise + (1 - correlation**2) ** 0.5 * innovation)


@cache
def load_font(size: int = 10) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
