"""Trains a certifiable two-layer model, and computes the certified error of a saved one."""

from dataclasses import dataclass
from math import comb
from pathlib import Path

import torch

from defense.hardening.audit import measure_pgd_accuracy
from defense.hardening.certificate import (
    check_problem_size,
    compute_certified_radii,
    compute_pair_bounds,
)
from defense.hardening.training import TrainingSchedule, train_parameters
from defense.hardening.two_layer import TwoLayerNetwork, build_certified_objective
from service.errors import SetupError
from service.images.labeled_images import LabeledImages, read_labeled_images, read_train_test_split
from service.images.preprocessing import Preprocessing
from service.inference.models.labels import build_label_index
from service.inference.models.loading import load_model
from service.inference.models.metadata import ModelMetadata
from service.inference.models.saving import prepare_output_path, save_model
from service.inference.models.two_layer import convert_to_two_layer
from service.observability.progress import track_progress, track_training
from service.settings import Settings

_BATCH_SIZE = 64
_LEARNING_RATE = 0.003
_PGD_STEPS = 100


@dataclass(frozen=True)
class CertificationResult:
    image_count: int
    clean_error: float
    pgd_error: float
    certified_error: float
    """An upper bound on the error rate under any attack within epsilon."""


def train_certifiable_model(
    directory: Path,
    output_path: Path,
    settings: Settings,
    *,
    epsilon: float,
    input_size: int,
    hidden_size: int,
    epochs: int,
    seed: int,
) -> LabeledImages:
    """Train a two-layer network on the certified loss, and save it to `output_path`.

    Args:
        directory: Contains one subdirectory of images per class.
        input_size: The height and width of the network's input.

    Returns:
        The held-out test set.

    Raises:
        SetupError: The dataset or `output_path` is invalid, or the network is too large to certify.
    """
    prepare_output_path(output_path, ".pt2")
    preprocessing = Preprocessing(
        input_size, input_size, 1.0, "squash", "bilinear", (0, 0, 0), (1, 1, 1)
    )
    max_pixels = settings.max_megapixels * 1e6
    train_set, test_set = read_train_test_split(directory, preprocessing, max_pixels, seed)
    metadata = ModelMetadata(output_path.stem, sorted(set(train_set.class_names)), preprocessing)
    is_grayscale = bool((train_set.levels == train_set.levels[:, :1]).all())
    levels = train_set.levels[:, :1] if is_grayscale else train_set.levels
    try:
        check_problem_size(levels[0].numel(), hidden_size)
    except ValueError as error:
        raise SetupError(
            f"Reduce --size ({input_size}) or --hidden ({hidden_size}): {error}."
        ) from None

    torch.manual_seed(seed)
    network = TwoLayerNetwork(levels[0].numel(), hidden_size, len(metadata.labels))
    labels = train_set.encode_labels(build_label_index(metadata))
    objective = build_certified_objective(network, epsilon)
    schedule = TrainingSchedule(epochs, _BATCH_SIZE, _LEARNING_RATE)
    track_training(train_parameters(network.parameters(), objective, levels, labels, schedule))
    save_model(output_path, network.to_rgb() if is_grayscale else network.eval(), metadata)
    return test_set


def certify_model(
    model: str, test_set: LabeledImages | Path, settings: Settings, epsilon: float
) -> CertificationResult:
    """Compute the clean, PGD and certified error rates of a two-layer model.

    Args:
        model: The path of a .pt2 file.
        test_set: The images, or a directory with one subdirectory of images per class.
        epsilon: The L-infinity bound on the perturbation, for pixel values in 0..1.

    Raises:
        SetupError: The architecture is unsupported, a class is not a label, or the solver fails.
    """
    source = load_model(model)
    network, metadata = convert_to_two_layer(source), source.metadata
    label_index = build_label_index(metadata)
    if isinstance(test_set, Path):
        max_pixels = settings.max_megapixels * 1e6
        test_set = read_labeled_images(test_set, metadata.preprocessing, max_pixels, seed=0)
    if unknown_names := set(test_set.class_names) - label_index.keys():
        raise SetupError(
            f"The directory {min(unknown_names) or '.'!r} is not a label of {metadata.name}."
        )

    class_count = len(metadata.labels)
    bounds = torch.zeros(class_count, class_count, dtype=torch.float64)
    try:
        solutions = compute_pair_bounds(network, settings.threads)
        for row, column, bound in track_progress(solutions, "Solving", comb(class_count, 2)):
            bounds[row, column] = bounds[column, row] = bound
    except ValueError as error:
        raise SetupError(f"Cannot certify {metadata.name}: {error}.") from error
    images, labels = test_set.levels / 255, test_set.encode_labels(label_index)
    certified_accuracy = float(
        (compute_certified_radii(network, bounds, images, labels) > epsilon).float().mean()
    )
    clean_accuracy, pgd_accuracy = measure_pgd_accuracy(
        network, images, labels, epsilon, _PGD_STEPS
    )
    return CertificationResult(
        len(labels), 1 - clean_accuracy, 1 - pgd_accuracy, 1 - certified_accuracy
    )
