"""Customers who test the model with augmentations and sensitivity analyses."""

from collections.abc import Iterator
from itertools import batched, product

import numpy as np
import torch
from PIL import Image, ImageFilter
from torchvision.transforms import v2  # type: ignore[import-untyped]

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import TENSOR_SIDE, resize_square, to_image
from benchmarks.outcomes.benign.streams import iterate_images
from benchmarks.outcomes.dataset import Dataset

_AUGMENTATIONS = (
    v2.Compose([v2.RandomResizedCrop(TENSOR_SIDE), v2.RandomHorizontalFlip()]),
    v2.RandAugment(),
    v2.TrivialAugmentWide(),
    v2.AutoAugment(),
    v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
    v2.RandomAffine(10, translate=(0.05, 0.05)),
    v2.RandomPerspective(0.3, p=1),
    v2.Compose([v2.PILToTensor(), v2.RandomErasing(p=1), v2.ToPILImage()]),
)
_CURVE_STEP_COUNT = 56


def apply_torchvision_augmentations(
    image: Image.Image, rng: np.random.Generator
) -> Iterator[Output]:
    """Yield 32 test-time augmentations from one of torchvision's transforms."""
    augment = _AUGMENTATIONS[rng.integers(len(_AUGMENTATIONS))]
    for seed in rng.integers(1 << 32, size=32).tolist():
        # The transforms draw from torch's global generator, which the caller may be using.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            augmented = augment(image)
        yield augmented


def add_fourier_bases(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Measure a Fourier heat map: add one frequency at a time, with a random sign per channel."""
    levels, amplitude = resize_square(image, TENSOR_SIDE), rng.uniform(6, 25)
    angles = np.linspace(0, 2 * np.pi, TENSOR_SIDE, endpoint=False, dtype=np.float32)
    for y_frequency, x_frequency in product(range(0, 112, 8), range(-104, 112, 16)):
        basis = np.cos(y_frequency * angles[:, None] + x_frequency * angles)[..., None]
        yield levels + amplitude * basis * rng.choice(np.array([-1, 1], np.float32), 3)


def render_deletion_curves(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Score a saliency map: delete pixels in its order, then insert them into a blurred copy."""
    levels = resize_square(image, TENSOR_SIDE)
    blurred = resize_square(to_image(levels).filter(ImageFilter.GaussianBlur(10)), TENSOR_SIDE)
    saliency = np.linalg.norm(blurred - blurred.mean((0, 1)), axis=-1, keepdims=True)
    thresholds = np.quantile(saliency, np.linspace(1, 0, _CURVE_STEP_COUNT))
    for start, end in ((levels, np.zeros_like(levels)), (blurred, levels)):
        yield from (np.where(saliency > threshold, end, start) for threshold in thresholds)


def render_cutmix(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Paste a random square of another photo into each photo of a batch, for 8 epochs."""
    batch_size, photos = 16, iterate_images(dataset, rng)
    for images in batched(photos, batch_size, strict=False):
        batch = [resize_square(image, TENSOR_SIDE) for image in images]
        for _ in range(8):
            side = int(TENSOR_SIDE * rng.random() ** 0.5)
            top, left = rng.integers(0, TENSOR_SIDE - side, 2, endpoint=True)
            box = np.s_[top : top + side, left : left + side]
            for levels, source_index in zip(batch, rng.permutation(len(batch)), strict=True):
                mixed = levels.copy()
                mixed[box] = batch[source_index][box]
                yield mixed
