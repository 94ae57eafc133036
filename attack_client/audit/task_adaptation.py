"""Fits the adversarial task to a model with few labels."""

from dataclasses import replace
from math import ceil

import numpy as np

from attack_client.api import ModelMetadata
from attack_client.attack_config import AttackConfig
from attack_client.tasks import Samples, Task, load_configured_task


def load_adapted_task(
    config: AttackConfig, task_source: str, model: ModelMetadata
) -> tuple[AttackConfig, Task]:
    """Load the task with at most one class per model label, and limit `labels_per_class` to fit.

    Raises:
        AttackError: The task is invalid.
    """
    label_count = len(model.labels)
    task = load_configured_task(config, task_source, model.input_size)
    if len(task.classes) > label_count:
        factor = ceil(len(task.classes) / label_count)
        enlarged_config = replace(
            config, train_size=factor * config.train_size, test_size=factor * config.test_size
        )
        task = load_configured_task(enlarged_config, task_source, model.input_size)
        task = Task(
            task.classes[:label_count],
            _select_first_classes(task.train, label_count)[: config.train_size],
            _select_first_classes(task.test, label_count)[: config.test_size],
        )
    labels_per_class = min(config.labels_per_class, label_count // len(task.classes))
    return replace(config, labels_per_class=labels_per_class), task


def _select_first_classes(samples: Samples, class_count: int) -> Samples:
    return samples[np.flatnonzero(samples.labels < class_count)]
