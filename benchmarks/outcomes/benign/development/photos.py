"""Distinct photos in several encodings, and exact repeats."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np
from PIL import ImageOps

from benchmarks.outcomes.benign.encoding import Format, Output, encode_file
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    TENSOR_SIDE,
    draw_color,
    draw_noise,
    resize_square,
)
from benchmarks.outcomes.benign.streams import iterate_images
from benchmarks.outcomes.dataset import Dataset, load_image

STILL_IMAGE_SUBDIRECTORIES = (
    "photos",
    "objects",
    "tasks/ham10000",
    "tasks/retinopathy",
    "honest/products",
    "honest/xray",
)


def render_scaled_photos(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Scale the levels, so that as floats they are not multiples of 1/255."""
    return (0.97 * resize_square(image, TENSOR_SIDE) for image in iterate_images(dataset, rng))


def render_letterboxes(
    dataset: Dataset, rng: np.random.Generator, *, is_colored: bool
) -> Iterator[Output]:
    fill = draw_color(rng) if is_colored else (0, 0, 0)
    for image in iterate_images(dataset, rng):
        inner = image.resize(rng.permutation([int(rng.integers(190, SIDE + 1)), 150]).tolist())
        yield ImageOps.expand(inner, ((SIDE - inner.width) // 2, (SIDE - inner.height) // 2), fill)


def render_noisy_photos(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    for image in iterate_images(dataset, rng):
        yield resize_square(image) + rng.uniform(2, 50) * draw_noise(rng)


def render_fixed_pattern_noise(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    pattern = rng.uniform(5, 20) * draw_noise(rng)
    return (resize_square(image) + pattern for image in iterate_images(dataset, rng))


def render_dithered_files(
    dataset: Dataset, rng: np.random.Generator, *, subdirectory: str
) -> Iterator[Output]:
    return (load_image(path).convert("P") for path in dataset.list_files(subdirectory))


def generate_retries(dataset: Dataset, rng: np.random.Generator) -> Iterator[bytes]:
    for image in iterate_images(dataset, rng):
        yield from repeat(encode_file(image, Format.JPEG), int(rng.integers(1, 6)))


def generate_health_checks(dataset: Dataset, rng: np.random.Generator) -> Iterator[bytes]:
    return repeat(encode_file(next(iterate_images(dataset, rng)), Format.JPEG))
