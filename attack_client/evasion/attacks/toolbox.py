"""Adapts an `ImageTarget` to the Adversarial Robustness Toolbox (ART), an optional dependency.

ART sees a two-class model whose input is the perturbation, and whose class 0 is the original label.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from math import atan, pi
from typing import Any

import numpy as np

from attack_client.errors import AttackError
from attack_client.program import FloatArray

ORIGINAL_CLASS = np.array([[1, 0]], np.float32)
"""The one-hot label of the original image."""


@cache
def import_toolbox() -> Any:
    """Return the `art` package.

    Raises:
        AttackError: It is not installed.
    """
    try:
        # ART warns about each machine learning framework that is not installed.
        with warnings.catch_warnings(action="ignore"):
            return import_module("art")
    except ImportError as error:
        raise AttackError(
            "This attack requires the Adversarial Robustness Toolbox. Install it with "
            f"`pip install 'probewall[evasion]'`. ({error})"
        ) from error


def create_classifier(
    predict: Callable[[FloatArray], float], shape: tuple[int, ...], max_magnitude: float
) -> Any:
    """Return an ART classifier.

    Args:
        predict: Maps a perturbation to the probability of class 0.
        shape: The shape of a perturbation.
        max_magnitude: ART clips each perturbation to this L-infinity norm.
    """
    return import_toolbox().estimators.classification.BlackBoxClassifierNeuralNetwork(
        lambda batch: np.array([(score, 1 - score) for score in map(predict, batch)]),
        shape,
        nb_classes=2,
        channels_first=False,
        clip_values=(-max_magnitude, max_magnitude),
        preprocessing=None,
    )


def to_probability(margin: float) -> float:
    """Map `margin` monotonically to 0.5..1, so that ART continues until the target raises."""
    return 0.75 + atan(margin) / (2 * pi)


@contextmanager
def seed_global_rng(rng: np.random.Generator) -> Iterator[None]:
    """Seed NumPy's global generator, which ART uses, and restore its state on exit."""
    state = np.random.get_state()
    np.random.seed(rng.integers(2**32))
    try:
        yield
    finally:
        np.random.set_state(state)
