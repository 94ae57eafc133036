"""The description of one kind of benign traffic."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.outcomes.dataset import Dataset, Split

type Upload = bytes | NDArray[Any]
"""An image file, or a 224x224x3 tensor: uint8, or float32 in 0..1."""
type UploadGenerator = Callable[[Dataset, np.random.Generator], Iterator[Upload]]


class Category(StrEnum):
    DISTINCT_PHOTOS = "distinct photos"
    """Distinct images of the kind that the model was trained on."""
    OFF_TASK = "off-task images"
    """Distinct images from outside the model's training distribution."""
    VIDEO = "video"
    EDITS = "edits"
    """Many versions of one image, from an editor, a codec or a renderer."""
    MODEL_EVALUATION = "model evaluation"
    """Robustness tests, augmentation and explanations, which do not adapt to the responses."""
    BACKDROPS = "backdrops"
    """Distinct images that share a border, a template or an overlay."""


@dataclass(frozen=True)
class BenignKind:
    name: str
    category: Category
    split: Split
    generate: UploadGenerator
    """Yields one account's uploads, which depend only on the dataset and the rng.

    The iterator may be infinite. It is finite where its source images must not repeat.
    """
