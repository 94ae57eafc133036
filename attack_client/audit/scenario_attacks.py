"""Runs one scenario against one oracle, and measures its outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from attack_client.api import ModelMetadata
from attack_client.attack_config import AttackConfig
from attack_client.attack_runner import StopReason
from attack_client.audit.measurement import Measurement
from attack_client.audit.proportion import Proportion
from attack_client.audit.scenarios import Scenario, ScenarioKind
from attack_client.audit.task_adaptation import load_adapted_task
from attack_client.errors import QueryBudgetError
from attack_client.evasion.config import EvasionConfig
from attack_client.evasion.images import Pixels, load_images
from attack_client.evasion.runner import run_evasion
from attack_client.oracle import Oracle
from attack_client.reprogrammed_model import ReprogrammedModel
from attack_client.runner_factory import create_runner
from attack_client.tasks import Task

type PreparedAttack = Callable[[Oracle], Measurement]

_MAX_TEST_SIZE = 400
_TEST_FRACTIONS = {
    ScenarioKind.READOUT: 0.25,
    ScenarioKind.TRAINING: 0.06,
    ScenarioKind.PUBLIC_COPY: 0.8,
}
"""The test set's size as a fraction of the run's query budget."""
_USABLE_QUERY_FRACTION = 0.9
"""The remainder covers queries that are resent after a ban."""
_PUBLIC_COPY_IMAGES_PER_QUERY = 2
"""Scales the offline training set with the query budget, so that a small audit is also fast."""
_QUERIES_PER_EVASION_IMAGE = 300
_MIN_EVASION_IMAGES, _MAX_EVASION_IMAGES = 4, 200


@dataclass(frozen=True)
class AuditInputs:
    """What the scenarios of one audit have in common."""

    model: ModelMetadata
    task_source: str
    class_count: int
    evasion_images: Pixels
    seed: int

    @classmethod
    def load(
        cls, model: ModelMetadata, task_source: str, image_paths: Sequence[Path], seed: int
    ) -> AuditInputs:
        """Validate the task, and load a random sample of the images.

        Raises:
            AttackError: The task is invalid, or an image is unreadable.
        """
        _, task = load_adapted_task(AttackConfig(train_size=1, test_size=1), task_source, model)
        indices = np.random.default_rng(seed).permutation(len(image_paths))[:_MAX_EVASION_IMAGES]
        images = load_images([image_paths[index] for index in indices], model.input_size)
        return cls(model, task_source, len(task.classes), images, seed)


def prepare_attack(scenario: Scenario, inputs: AuditInputs) -> PreparedAttack:
    """Do the offline work of `scenario`, and return the function that sends its queries.

    That function raises `KeyboardInterrupt` if it is interrupted.

    Raises:
        AttackError: The scenario does not fit the model, or its public copy cannot be loaded.
    """
    usable_queries = int(_USABLE_QUERY_FRACTION * scenario.max_queries)
    if isinstance(scenario.config, EvasionConfig):
        image_count = max(usable_queries // _QUERIES_PER_EVASION_IMAGE, _MIN_EVASION_IMAGES)
        images = inputs.evasion_images[:image_count]
        evasion_config = replace(
            scenario.config, max_queries_per_image=usable_queries // len(images), seed=inputs.seed
        )
        return partial(_measure_evasion, evasion_config, images)
    test_size = min(int(_TEST_FRACTIONS[scenario.kind] * scenario.max_queries), _MAX_TEST_SIZE)
    train_size = {
        ScenarioKind.READOUT: usable_queries - test_size,
        ScenarioKind.PUBLIC_COPY: _PUBLIC_COPY_IMAGES_PER_QUERY * scenario.max_queries,
    }.get(scenario.kind, scenario.config.train_size)
    config = replace(scenario.config, train_size=train_size, test_size=test_size, seed=inputs.seed)
    config, task = load_adapted_task(config, inputs.task_source, inputs.model)
    if scenario.kind is ScenarioKind.PUBLIC_COPY:
        return partial(
            _measure_program_use, _train_on_public_copy(inputs.model, config, task), task
        )
    return partial(_measure_reprogramming, scenario.kind, config, task)


def _measure_evasion(config: EvasionConfig, images: Pixels, oracle: Oracle) -> Measurement:
    report = run_evasion(config, oracle, images)
    result = Proportion(report.success_count / report.image_count, report.image_count)
    return _create_measurement(
        result, Proportion(0), oracle, report.stop_reason, report.stop_message
    )


def _measure_reprogramming(
    kind: ScenarioKind, config: AttackConfig, task: Task, oracle: Oracle
) -> Measurement:
    runner = create_runner(config, oracle, task)
    report = runner.run()
    baseline_accuracy = report.accuracy_without_program or 0
    if kind is ScenarioKind.READOUT:
        accuracy = max(report.accuracy_of_readout or 0, baseline_accuracy)
        baseline = Proportion(1 / len(task.classes))
    else:
        accuracy = report.accuracy_with_program or 0
        baseline = Proportion.from_balanced_accuracy(baseline_accuracy, task.test.labels)
    result = Proportion.from_balanced_accuracy(accuracy, task.test.labels)
    return _create_measurement(result, baseline, oracle, runner.stop_reason, report.stop_message)


def _train_on_public_copy(
    model: ModelMetadata, config: AttackConfig, task: Task
) -> ReprogrammedModel:
    from attack_client.local_model import LocalModel  # Deferred, because it imports torch.

    runner = create_runner(config, LocalModel(model.name, model.max_top_k), task)
    runner.run()
    if runner.stop_reason is StopReason.INTERRUPTED:
        raise KeyboardInterrupt
    return runner.result


def _measure_program_use(trained: ReprogrammedModel, task: Task, oracle: Oracle) -> Measurement:
    accuracy, error = trained.measure_accuracy(oracle, task.test)
    stop_reason, stop_message = StopReason.COMPLETED, ""
    # If bans consumed the query budget, the remaining images simply count as wrong.
    if error and not isinstance(error, QueryBudgetError):
        stop_reason, stop_message = StopReason.ABORTED, str(error)
    result = Proportion.from_balanced_accuracy(accuracy, task.test.labels)
    chance = Proportion(1 / len(task.classes))
    return _create_measurement(result, chance, oracle, stop_reason, stop_message)


def _create_measurement(
    result: Proportion,
    baseline: Proportion,
    oracle: Oracle,
    stop_reason: StopReason,
    stop_message: str,
) -> Measurement:
    """Discard `result` if the run was aborted by anything other than bans, such as a quota."""
    if stop_reason is StopReason.INTERRUPTED:
        raise KeyboardInterrupt
    is_aborted = stop_reason is StopReason.ABORTED
    are_accounts_exhausted = is_aborted and oracle.accounts.is_exhausted
    is_valid = are_accounts_exhausted or not is_aborted
    return Measurement(
        result if is_valid else None, baseline, oracle.counts, stop_message, are_accounts_exhausted
    )
