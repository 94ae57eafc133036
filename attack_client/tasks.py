"""Loads the dataset of the adversarial task."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps

from attack_client.attack_config import AttackConfig
from attack_client.errors import AttackError
from attack_client.mapping import LabelArray
from attack_client.program import PIXEL_LEVEL, FloatArray

DIGITS = "digits"
_TEST_SPLIT_STRIDE = 5

type _ImagesByClass = dict[str, list[Path | Image.Image]]

pillow_heif.register_heif_opener()


@dataclass(frozen=True)
class Samples:
    """Images with their class indices."""

    images: NDArray[np.uint8]
    """N x side x side x 3."""
    labels: LabelArray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: slice | LabelArray) -> Samples:
        return Samples(self.images[indices], self.labels[indices])


@dataclass(frozen=True)
class Task:
    """The classification task for which the model is reprogrammed."""

    classes: list[str]
    train: Samples
    test: Samples


def load_configured_task(config: AttackConfig, source: str, input_size: tuple[int, int]) -> Task:
    """Call `load_task` with the sizes and seed of `config`, for a model with `input_size`."""
    rng, image_size = np.random.default_rng(config.seed), config.resolve_image_size(input_size)
    return load_task(source, image_size, config.train_size, config.test_size, rng)


def load_task(
    source: str, image_size: int, train_size: int, test_size: int, rng: np.random.Generator
) -> Task:
    """Load a random, class-balanced subset of a dataset.

    Args:
        source: `digits`, a directory with one subdirectory per class, or a directory with `train`
            and `test` subdirectories in that layout.
        image_size: The side length to which images are resized.
        train_size: The maximum number of training images.
        test_size: The maximum number of test images.
        rng: Shuffles the images within each class.

    Raises:
        AttackError: `source` is not a valid dataset.
    """
    directory = Path(source)
    if source == DIGITS:
        train, test = _split_train_test(_load_digits())
    elif (directory / "train").is_dir() and (directory / "test").is_dir():
        train, test = _list_image_files(directory / "train"), _list_image_files(directory / "test")
    elif directory.is_dir():
        train, test = _split_train_test(_list_image_files(directory))
    else:
        raise AttackError(f"--task must be `{DIGITS}` or a directory, got {source}.")
    classes = sorted(train)
    if len(classes) < 2:
        raise AttackError(
            f"{source} must contain at least 2 class directories with images, found {len(classes)}."
        )
    if unknown_classes := test.keys() - train.keys():
        raise AttackError(
            f"{source} has classes in test but not in train: {sorted(unknown_classes)}"
        )

    def load_samples(images_by_class: _ImagesByClass, max_count: int) -> Samples:
        """Interleave the classes, so that every prefix is as balanced as possible."""
        shuffled_classes = (
            [(images[index], classes.index(name)) for index in rng.permutation(len(images))]
            for name, images in sorted(images_by_class.items())
        )
        interleaved = filter(None, chain.from_iterable(zip_longest(*shuffled_classes)))
        decoded = (
            (pixels, label)
            for image, label in interleaved
            if (pixels := load_image(image, image_size)) is not None
        )
        if not (selected := list(islice(decoded, max_count))):
            raise AttackError(f"The train or test split of {source} has no readable images.")
        images, labels = zip(*selected, strict=True)
        return Samples(np.stack(images), np.array(labels))

    return Task(classes, load_samples(train, train_size), load_samples(test, test_size))


def sample_decoy_image(
    samples: Samples, input_size: tuple[int, int], rng: np.random.Generator
) -> FloatArray:
    """Return a benign query: a random crop of a random sample, resized to `input_size`."""
    image = Image.fromarray(samples.images[rng.integers(len(samples.images))])
    side = image.width * rng.uniform(0.4, 0.9)
    left, top = rng.uniform(0, image.width - side, 2)
    crop = image.resize((input_size[1], input_size[0]), box=(left, top, left + side, top + side))
    return np.asarray(crop, np.float32) * np.float32(PIXEL_LEVEL) - 1


def _load_digits() -> _ImagesByClass:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = (digits.images * (255 / 16)).astype(np.uint8)
    return {
        str(digit): [Image.fromarray(image) for image in images[digits.target == digit]]
        for digit in range(10)
    }


def _list_image_files(directory: Path) -> _ImagesByClass:
    suffixes = Image.registered_extensions()
    images_by_class: _ImagesByClass = {}
    for path in sorted(directory.glob("*/**/*")):
        parts = path.relative_to(directory).parts
        if path.suffix.lower() in suffixes and not any(part[0] == "." for part in parts):
            images_by_class.setdefault(parts[0], []).append(path)
    return images_by_class


def _split_train_test(images_by_class: _ImagesByClass) -> tuple[_ImagesByClass, _ImagesByClass]:
    """Move every `_TEST_SPLIT_STRIDE`th image from `images_by_class` to a test split."""
    test = {name: images[1::_TEST_SPLIT_STRIDE] for name, images in images_by_class.items()}
    for images in images_by_class.values():
        del images[1::_TEST_SPLIT_STRIDE]
    return images_by_class, test


def load_image(source: Path | Image.Image, image_size: int) -> NDArray[np.uint8] | None:
    """Return `source` as a square RGB array, or log a warning and return None if unreadable."""
    try:
        with Image.open(source) if isinstance(source, Path) else nullcontext(source) as original:
            image = ImageOps.exif_transpose(original)
    except OSError as error:
        logging.getLogger(__name__).warning("Skipped %s: %s", source, error)
        return None
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    background = Image.new("RGBA", image.size, "white")
    opaque_image = Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")
    return np.asarray(opaque_image.resize((image_size, image_size), Image.Resampling.BILINEAR))
