"""Measures a model's accuracy under white-box attacks, with and without serving layers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from defense.hardening.audit import AuditResult, RobustnessAudit
from defense.hardening.layers import LAYER_SPECS, parse_layers
from service.images.labeled_images import read_labeled_images
from service.inference.device import select_device
from service.inference.input_defenses import create_layers
from service.inference.models.differentiable import DifferentiableModel
from service.inference.models.labels import build_label_index
from service.inference.models.loading import load_model
from service.settings import Settings

_PREDICTION_BATCH_SIZE = 8


@dataclass(frozen=True)
class ModelAudit:
    image_count: int
    uses_predicted_labels: bool
    """The directory names are not labels, so the model's predictions are the ground truth."""
    defense_names: list[str]
    findings: Iterator[AuditResult]
    """For the undefended model, and then for each defense. The attacks run during iteration."""


def run_model_audit(
    directory: Path,
    settings: Settings,
    *,
    layer_specifications: Sequence[str],
    epsilon: float,
    max_images: int,
    attack_steps: int,
    draw_count: int,
    seed: int,
) -> ModelAudit:
    """Attack `settings.model` on a random sample of the images in `directory`.

    Args:
        layer_specifications: The defenses to compare. If empty, `settings.layers` is audited, or
            each layer separately if that is empty too.
        epsilon: The L-infinity bound on the perturbation, for pixel values in 0..1.
        draw_count: The number of forward passes that are averaged for a randomized layer.

    Raises:
        SetupError: The model has no gradients, or `directory` contains no images.
    """
    torch.manual_seed(seed)
    torch.set_num_threads(settings.threads)
    source, device = load_model(settings.model), select_device(settings)
    network, preprocessing = DifferentiableModel(source, device), source.metadata.preprocessing
    defenses = [
        create_layers(specification, settings, preprocessing, seed)
        for specification in layer_specifications or _get_default_specifications(settings)
        if parse_layers(specification)
    ]

    max_pixels = settings.max_megapixels * 1e6
    dataset = read_labeled_images(directory, preprocessing, max_pixels, seed, max_images)
    images, label_index = dataset.levels.to(device) / 255, build_label_index(source.metadata)
    network.requires_grad_(False)
    has_labels = set(dataset.class_names) <= label_index.keys()
    if has_labels:
        labels = dataset.encode_labels(label_index).to(device)
    else:
        batches = images.split(_PREDICTION_BATCH_SIZE)
        labels = torch.cat([network(batch).argmax(1) for batch in batches])
    return ModelAudit(
        image_count=len(labels),
        uses_predicted_labels=not has_labels,
        defense_names=[layers.name for layers in defenses],
        findings=RobustnessAudit(network, epsilon, attack_steps, draw_count).run(
            images, labels, defenses
        ),
    )


def _get_default_specifications(settings: Settings) -> list[str]:
    if settings.layers:
        return [settings.layers]
    return [name for name in LAYER_SPECS if name != "quilting" or settings.quilting_dir]
