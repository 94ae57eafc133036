"""Compares the audit's PGD with that of the Adversarial Robustness Toolbox (ART)."""

import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from attack_client.report import format_percent
from benchmarks.attack.harness import RESNET18, Harness
from benchmarks.hardening.models import (
    EPSILON,
    FGSM_TRAINING,
    ROBUST_TRAINING,
    STANDARD_TRAINING,
    prepare_mnist_split,
    train_mnist_model,
)
from benchmarks.result_file import Table
from defense.hardening.attacks import AttackTarget, run_pgd
from service.images.labeled_images import read_labeled_images
from service.inference.models.differentiable import DifferentiableModel
from service.inference.models.labels import build_label_index
from service.inference.models.loading import load_model

_STEP_FRACTIONS = (1 / 16, 1 / 8, 1 / 4)
"""ART's step sizes, as fractions of epsilon. The table reports the strongest attack."""


def compare_pgd(harness: Harness) -> Table:
    """Measure the accuracy under one run of each PGD, with equal step counts."""
    table = Table("pgd", ("Model", "Epsilon", "Steps", "Images", "Clean", "ART", "probewall"))
    mnist_directory = prepare_mnist_split(harness)
    cases = [
        (
            f"MNIST: {method}",
            str(train_mnist_model(harness, method)),
            mnist_directory,
            eps,
            40,
            1000,
        )
        for method, eps in (
            (STANDARD_TRAINING, 0.1),
            (FGSM_TRAINING, EPSILON),
            (ROBUST_TRAINING, EPSILON),
        )
    ]
    cases.append(("ResNet-18", RESNET18, harness.dataset_directory / "photos", 0.1 / 255, 10, 32))
    for name, model, image_directory, epsilon, step_count, image_count in cases:
        torch.manual_seed(harness.seed)
        source = load_model(model)
        network = DifferentiableModel(source, torch.device("cpu")).requires_grad_(False)
        dataset = read_labeled_images(
            image_directory, source.metadata.preprocessing, 1e8, harness.seed, image_count
        )
        images, labels = (
            dataset.levels / 255,
            dataset.encode_labels(build_label_index(source.metadata)),
        )
        audit_batch = run_pgd(AttackTarget(network), images, labels, epsilon, step_count)
        toolbox_batches = [
            run_toolbox_pgd(network, images, labels, epsilon, step_count, step_fraction)
            for step_fraction in _STEP_FRACTIONS
        ]
        clean_accuracy, audit_accuracy, *toolbox_accuracies = (
            float((network(batch).argmax(1) == labels).float().mean())
            for batch in (images, audit_batch, *toolbox_batches)
        )
        accuracies = (clean_accuracy, min(toolbox_accuracies), audit_accuracy)
        table.add_row(
            name, f"{epsilon:.2g}", step_count, image_count, *map(format_percent, accuracies)
        )
    return table


def run_toolbox_pgd(
    network: nn.Module,
    images: Tensor,
    labels: Tensor,
    epsilon: float,
    step_count: int,
    step_fraction: float,
) -> Tensor:
    """Return ART's adversarial examples for `images`, which are NCHW in 0..1.

    The L-infinity step size is `epsilon * step_fraction`.
    """
    class_count, input_shape = network(images[:2]).shape[1], images.shape[1:]
    classifier = PyTorchClassifier(
        network,
        nn.CrossEntropyLoss(),
        input_shape,
        class_count,
        clip_values=(0, 1),
        device_type="cpu",
    )
    attack = ProjectedGradientDescent(
        classifier,
        eps=epsilon,
        eps_step=epsilon * step_fraction,
        max_iter=step_count,
        num_random_init=1,
        batch_size=250,
        verbose=False,
    )
    return torch.from_numpy(attack.generate(images.numpy(), labels.numpy()))
