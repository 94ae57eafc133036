"""Fine-tunes a model on adversarial examples, saves it, and evaluates the saved file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from defense.hardening.audit import measure_pgd_accuracy
from defense.hardening.training import (
    TrainingSchedule,
    build_adversarial_objective,
    train_parameters,
)
from service.images.labeled_images import read_train_test_split
from service.inference.device import select_device
from service.inference.models.differentiable import DifferentiableModel
from service.inference.models.labels import build_label_index
from service.inference.models.loading import load_model
from service.inference.models.saving import prepare_output_path, save_model
from service.inference.models.trainable import adapt_to_classes, find_architecture
from service.observability.progress import track_training
from service.settings import Settings

_MAX_TEST_IMAGES = 500
_TEST_PGD_STEPS = 20


@dataclass(frozen=True)
class HardeningResult:
    test_count: int
    clean_accuracy: float
    pgd_accuracy: float


def harden_model(
    directory: Path,
    output_path: Path,
    settings: Settings,
    *,
    epsilon: float,
    pgd_steps: int,
    clean_weight: float,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    seed: int,
    on_saved: Callable[[int], object],
) -> HardeningResult:
    """Adversarially train `settings.model`, and return its accuracy on held-out images.

    Args:
        directory: Contains one subdirectory of images per class.
        epsilon: The L-infinity bound on the perturbation, for pixel values in 0..1.
        pgd_steps: PGD iterations per batch. 0 selects FGSM.
        clean_weight: The weight of the loss on clean images, in 0..1.
        on_saved: Called with the number of training images, before the evaluation starts.

    Raises:
        SetupError: The model, the dataset or `output_path` is invalid, or training diverges.
    """
    torch.manual_seed(seed)
    torch.set_num_threads(settings.threads)
    source, device = load_model(settings.model), select_device(settings)
    architecture = find_architecture(settings.model, source)
    prepare_output_path(output_path, ".safetensors" if architecture else ".pt2")
    train_set, test_set = read_train_test_split(
        directory, source.metadata.preprocessing, settings.max_megapixels * 1e6, seed
    )
    source = adapt_to_classes(source, set(train_set.class_names))
    network, label_index = DifferentiableModel(source, device), build_label_index(source.metadata)

    objective = build_adversarial_objective(network, epsilon, pgd_steps, clean_weight)
    schedule = TrainingSchedule(epochs, batch_size, learning_rate)
    train_labels = train_set.encode_labels(label_index)
    track_training(
        train_parameters(network.parameters(), objective, train_set.levels, train_labels, schedule)
    )
    save_model(output_path, network.extract_network(), source.metadata, architecture)
    on_saved(len(train_labels))

    network = DifferentiableModel(load_model(str(output_path)), device)
    test_images = test_set.levels[:_MAX_TEST_IMAGES] / 255
    test_labels = test_set.encode_labels(label_index)[:_MAX_TEST_IMAGES]
    clean_accuracy, pgd_accuracy = measure_pgd_accuracy(
        network, test_images.to(device), test_labels.to(device), epsilon, _TEST_PGD_STEPS
    )
    return HardeningResult(len(test_labels), clean_accuracy, pgd_accuracy)
