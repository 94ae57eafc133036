"""Reads a labeled dataset from a directory with one subdirectory of images per class."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import xxhash
from torch import Tensor

from defense.features.pixels import to_levels
from service.errors import SetupError
from service.images.directories import read_images
from service.images.preprocessing import Preprocessing

_TEST_STRIDE = 5
"""Every fifth image of a class is held out, if the dataset has no predefined split."""


@dataclass(frozen=True)
class LabeledImages:
    levels: Tensor
    """Nx3xHxW uint8, shuffled."""
    class_names: list[str]
    """Each image's top-level subdirectory, or "" for an image in the root directory."""

    def encode_labels(self, label_index: dict[str, int]) -> Tensor:
        """Return the output index of each image's class."""
        return torch.tensor([label_index[name] for name in self.class_names])

    def __getitem__(self, indexes: list[int]) -> LabeledImages:
        return LabeledImages(self.levels[indexes], [self.class_names[index] for index in indexes])


def read_labeled_images(
    directory: Path,
    preprocessing: Preprocessing,
    max_pixels: float,
    seed: int,
    max_images: int | None = None,
) -> LabeledImages:
    """Read, shuffle and deduplicate the images in `directory`, or in its `test` split if any.

    Raises:
        SetupError: The directory contains no images.
    """
    directory = directory / "test" if _has_predefined_split(directory) else directory
    shuffled = read_images(directory, preprocessing, max_pixels, np.random.default_rng(seed))
    samples_by_digest = {}
    for path, image in islice(shuffled, max_images):
        levels = np.rint(to_levels(image)).astype(np.uint8)
        parts = path.relative_to(directory).parts
        class_name = parts[0] if len(parts) > 1 else ""
        samples_by_digest[xxhash.xxh3_128_digest(levels.data)] = levels, class_name
    images, class_names = zip(*samples_by_digest.values(), strict=True)
    return LabeledImages(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2), list(class_names))


def read_train_test_split(
    directory: Path, preprocessing: Preprocessing, max_pixels: float, seed: int
) -> tuple[LabeledImages, LabeledImages]:
    """Return the `train` and `test` subdirectories, or else a stratified 80/20 split.

    Raises:
        SetupError: There are fewer than two classes, an image has no class, the test set is
            empty, or a test class has no training images.
    """
    if _has_predefined_split(directory):
        train_set, test_set = (
            read_labeled_images(directory / name, preprocessing, max_pixels, seed)
            for name in ("train", "test")
        )
    else:
        dataset = read_labeled_images(directory, preprocessing, max_pixels, seed)
        is_test = np.zeros(len(dataset.class_names), bool)
        for name in set(dataset.class_names):
            is_test[np.flatnonzero(np.array(dataset.class_names) == name)[1::_TEST_STRIDE]] = True
        train_set, test_set = (
            dataset[np.flatnonzero(mask).tolist()] for mask in (~is_test, is_test)
        )
    train_classes, test_classes = set(train_set.class_names), set(test_set.class_names)
    if "" in train_classes | test_classes or len(train_classes) < 2 or not test_classes:
        raise SetupError(
            f"{directory} must contain at least 2 subdirectories, each with the images of one "
            "class, and no image outside them."
        )
    if unknown_names := test_classes - train_classes:
        raise SetupError(
            f"{directory} has classes in test but not in train: {sorted(unknown_names)}"
        )
    return train_set, test_set


def _has_predefined_split(directory: Path) -> bool:
    """Require both subdirectories, since `train` alone may be the name of a class."""
    return (directory / "train").is_dir() and (directory / "test").is_dir()
