"""Photos inside borders."""

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
from PIL import Image

from benchmarks.outcomes.benign.development.borders import (
    BORDERS,
    DRAWN_BORDERS,
    Border,
    draw_plain_border,
    draw_watercolor_border,
)
from benchmarks.outcomes.benign.development.photos import STILL_IMAGE_SUBDIRECTORIES
from benchmarks.outcomes.benign.encoding import Format, Output, encode_file
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    Levels,
    advance_noise,
    apply_colormap,
    draw_noise,
    resize_square,
    to_image,
    upsample_field,
)
from benchmarks.outcomes.benign.streams import Edit, iterate_images
from benchmarks.outcomes.dataset import Dataset

_EDITED_BORDER_NAMES = ("watercolor", "confetti", "watercolor", "rainbow-striped", "dense confetti")
_GILT_COLORS = np.array([(45, 25, 5), (140, 100, 30), (210, 170, 70), (255, 240, 180)])


def add_border(image: Image.Image, pattern: Levels, border_width: int) -> Image.Image:
    bordered, inner_side = to_image(pattern), SIDE - 2 * border_width
    bordered.paste(image.resize((inner_side, inner_side)), (border_width, border_width))
    return bordered


def render_bordered_images(
    dataset: Dataset, rng: np.random.Generator, *, border: Border
) -> Iterator[Image.Image]:
    pattern, border_width = border(dataset, rng), int(rng.integers(22, 60))
    for subdirectory in rng.permutation(STILL_IMAGE_SUBDIRECTORIES).tolist():
        for image in iterate_images(dataset, rng, subdirectory):
            yield add_border(image, pattern, border_width)


def render_shifting_border(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Use one pastel watercolor border, offset by up to 3 pixels in each image."""
    pattern = 170 + rng.uniform(0.2, 0.6) * (draw_watercolor_border(dataset, rng) - 128)
    for image in iterate_images(dataset, rng):
        yield add_border(image, np.roll(pattern, rng.integers(-3, 4, 2), (0, 1)), 40)


def render_upscaled_thumbnails(
    dataset: Dataset, rng: np.random.Generator, *, resampling: Image.Resampling
) -> Iterator[Output]:
    """Simulate a noisy sensor of 11 to 24 pixels that faces objects on a plain background."""
    side, background_level = int(rng.integers(7, 21)), rng.uniform(60, 200)
    noise_rms, padding = rng.uniform(4, 14), ((2, 2), (2, 2), (0, 0))
    for image in iterate_images(dataset, rng):
        levels = np.pad(resize_square(image, side), padding, constant_values=background_level)
        thumbnail = to_image(levels + noise_rms * draw_noise(rng, len(levels)))
        yield thumbnail.resize((SIDE, SIDE), resampling)


def generate_reencoded_borders(dataset: Dataset, rng: np.random.Generator) -> Iterator[bytes]:
    for border in cycle(BORDERS.values()):
        for image in islice(render_bordered_images(dataset, rng, border=border), 25):
            side, quality = int(rng.integers(224, 400)), int(rng.integers(70, 96))
            yield encode_file(image.resize((side, side)), Format.JPEG, quality=quality)


def render_border_previews(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Show each photo in 20 random borders of one style."""
    borders = cycle([draw_plain_border, *DRAWN_BORDERS.values()])
    for image, border in zip(iterate_images(dataset, rng), borders, strict=False):
        yield from (add_border(image, border(dataset, rng), 32) for _ in range(20))


def render_bordered_edits(
    dataset: Dataset, rng: np.random.Generator, *, edit: Edit
) -> Iterator[Output]:
    for image, name in zip(iterate_images(dataset, rng), cycle(_EDITED_BORDER_NAMES)):
        yield from islice(edit(add_border(image, BORDERS[name](dataset, rng), 40), rng), 40)


def render_glittering_backdrop(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Put photos on one sheet of sequins, whose reflections change between shots."""
    grid_side, border_width = int(rng.integers(64, 129)), int(rng.integers(36, 60))
    colors = (rng.uniform(60, 200, 3) + 30 * draw_noise(rng, grid_side)).astype(np.float32)
    tilts = draw_noise(rng, grid_side, 1)
    for image in iterate_images(dataset, rng):
        tilts = advance_noise(tilts, 0.7, rng)
        sequins = to_image(0.7 * colors + 220 * np.exp(-8 * (tilts - 1.5) ** 2))
        yield add_border(image, resize_square(sequins), border_width)


def render_picture_frame(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Put photos in a print shop's mockup: one carved gilt frame with a mat."""
    frame_width, mat_width = int(rng.integers(40, 60)), 10
    edge_distance = np.minimum(np.arange(SIDE), np.arange(SIDE)[::-1])
    depth = np.minimum.outer(edge_distance, edge_distance)
    ornament = upsample_field(np.tile(draw_noise(rng, 8, 1), (8, 8, 1)))[..., 0]
    pattern = apply_colormap(0.55 + 0.25 * np.sin(depth / 3) + 0.13 * ornament, _GILT_COLORS)
    pattern[depth >= frame_width] = (240, 236, 225)
    for image in iterate_images(dataset, rng):
        yield add_border(image, pattern, frame_width + mat_width)
