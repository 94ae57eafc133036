"""The MNIST train/test split, and the small networks that `probewall harden` trains on it."""

import shutil
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.attack.harness import Harness
from service.images.preprocessing import Preprocessing
from service.inference.models.metadata import ModelMetadata
from service.inference.models.saving import save_model

EPSILON = 0.3
STANDARD_TRAINING = "Standard"
FGSM_TRAINING = "FGSM, mixed loss"
ROBUST_TRAINING = "PGD, robust optimization"
TRAINING_OPTIONS: dict[str, tuple[object, ...]] = {
    STANDARD_TRAINING: ("--clean-weight", 1),
    FGSM_TRAINING: ("--attack", "fgsm"),
    "PGD, mixed loss": (),
    ROBUST_TRAINING: ("--clean-weight", 0),
}
"""Options of `probewall harden`, by training method."""
_TEST_SIZE = 1000


def prepare_mnist_split(harness: Harness) -> Path:
    """Return a directory with `train/` and `test/`, which is created on first use."""
    split_directory = harness.output_directory / f"mnist-split-{harness.seed}"
    if not split_directory.exists():
        paths = sorted(Path(harness.prepare_task("mnist")).glob("*/*.png"))
        permutation = np.random.default_rng(harness.seed).permutation(len(paths))
        for index, path in enumerate(paths[i] for i in permutation):
            subset = "test" if index < _TEST_SIZE else "train"
            class_directory = split_directory / subset / path.parent.name
            class_directory.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, class_directory)
    return split_directory


def train_mnist_model(harness: Harness, method: str) -> Path:
    """Return the path of a network trained with `method`, a key of `TRAINING_OPTIONS`.

    A network from an earlier call with the same seed is reused.
    """
    method_index = list(TRAINING_OPTIONS).index(method)
    path = harness.output_directory / f"digits-{harness.seed}-{method_index}.pt2"
    if not path.exists():
        harness.run_command(
            *("harden", prepare_mnist_split(harness), "--out", path, "--seed", harness.seed),
            *("--epsilon", EPSILON, "--epochs", 12, "--learning-rate", 0.003),
            *TRAINING_OPTIONS[method],
            model=_save_untrained_model(harness),
        )
    return path


def _save_untrained_model(harness: Harness) -> Path:
    torch.manual_seed(harness.seed)
    network = nn.Sequential(
        *(nn.Conv2d(3, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 100), nn.ReLU(), nn.Linear(100, 10)),
    )
    preprocessing = Preprocessing(28, 28, 1.0, "squash", "bilinear", (0, 0, 0), (1, 1, 1))
    path = harness.output_directory / "untrained.pt2"
    save_model(path, network, ModelMetadata("", list("0123456789"), preprocessing))
    return path
