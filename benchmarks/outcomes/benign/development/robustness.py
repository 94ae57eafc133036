"""Customers who measure the model's accuracy under noise."""

from collections.abc import Iterator
from itertools import batched, product

import numpy as np
from PIL import Image

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import TENSOR_SIDE, Levels, draw_noise, resize_square
from benchmarks.outcomes.benign.streams import iterate_images
from benchmarks.outcomes.dataset import Dataset

# ImageNet-C's parameter at severities 1 to 5, for pixel values in 0..1.
_IMAGENET_C_PARAMETERS = {
    "gaussian": (0.08, 0.12, 0.18, 0.26, 0.38),
    "shot": (60, 25, 12, 5, 3),
    "impulse": (0.03, 0.06, 0.09, 0.17, 0.27),
    "speckle": (0.15, 0.2, 0.35, 0.45, 0.6),
}
_SMOOTHING_SIGMAS = (0.12, 0.25, 0.5)


def sweep_noise(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    return _add_increasing_noise(resize_square(image), (2, 5, 10, 20, 40), rng)


def sweep_thumbnail_noise(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Add noise to an image of about CIFAR's size, which the service upscales."""
    thumbnail = resize_square(image, int(rng.choice([28, 32, 48, 64])))
    return _add_increasing_noise(thumbnail, (3, 10, 25), rng)


def _add_increasing_noise(
    levels: Levels, rms_values: tuple[int, ...], rng: np.random.Generator
) -> Iterator[Output]:
    yield levels
    for noise_rms, _ in product(rms_values, range(8)):
        yield levels + noise_rms * draw_noise(rng, len(levels))


def average_noisy_copies(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Test denoising: yield the photo, 16 noisy copies, and then their running means."""
    levels, noise_rms = resize_square(image), rng.uniform(3, 25)
    yield levels
    copies = []
    for _ in range(16):
        copies.append((levels + noise_rms * draw_noise(rng)).clip(0, 255))
        yield copies[-1]
    total = copies[0]
    for copy_count, copy in enumerate(copies[1:], start=2):
        total = total + copy
        yield total / copy_count


def sample_randomized_smoothing(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield the Gaussian samples whose majority vote certifies a prediction."""
    levels, sigma = resize_square(image, TENSOR_SIDE), float(rng.choice(_SMOOTHING_SIGMAS))
    return (levels + 255 * sigma * draw_noise(rng, TENSOR_SIDE) for _ in range(200))


def render_imagenet_c(
    dataset: Dataset, rng: np.random.Generator, *, is_seed_fixed: bool
) -> Iterator[Output]:
    """Apply each of ImageNet-C's noise types at each severity, to one batch of photos at a time.

    Args:
        is_seed_fixed: Reseed before each image, as a reproducible evaluation script does.
    """
    batch_size, seed = int(rng.choice([1, 8, 32])), int(rng.integers(1 << 32))
    photos = (resize_square(image, TENSOR_SIDE) / 255 for image in iterate_images(dataset, rng))
    for batch in batched(photos, batch_size, strict=False):
        for noise_type in rng.permutation(list(_IMAGENET_C_PARAMETERS)).tolist():
            for parameter, photo in product(_IMAGENET_C_PARAMETERS[noise_type], batch):
                noise_rng = np.random.default_rng(seed) if is_seed_fixed else rng
                yield 255 * _corrupt_photo(photo, noise_type, parameter, noise_rng)


def _corrupt_photo(
    photo: Levels, noise_type: str, parameter: float, rng: np.random.Generator
) -> Levels:
    if noise_type == "shot":
        return np.asarray(rng.poisson(photo * parameter) / parameter, np.float32)
    if noise_type == "impulse":
        uniform = rng.random(photo.shape, np.float32)
        return np.where(uniform < parameter, uniform < parameter / 2, photo)
    gain = photo if noise_type == "speckle" else 1
    return np.asarray(photo + gain * parameter * draw_noise(rng, len(photo)))
