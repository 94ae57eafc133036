"""What every reprogramming method shares: the budget, the report, and how a run ends."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from enum import Enum, auto
from math import ceil

import numpy as np

from attack_client.attack_config import AttackConfig
from attack_client.errors import AttackAbortedError, AttackError, QueryBudgetError
from attack_client.oracle import TargetModel
from attack_client.program import Frame
from attack_client.report import COMPLETED_MESSAGE, Evaluation, Report
from attack_client.reprogrammed_model import ReprogrammedModel
from attack_client.tasks import Task

RESEND_FACTOR = 1.25
"""Queries reserved per required response. The excess covers queries that are resent after a ban."""


class StopReason(Enum):
    """Why a run ended. `Report.stop_message` is the human-readable form."""

    COMPLETED = auto()
    INTERRUPTED = auto()
    """By SIGINT."""
    ABORTED = auto()
    """By an `AttackAbortedError`, such as an exhausted account budget."""


class AttackRunner[State](ABC):
    """Runs one attack. `state` and `report` keep its progress even if it ends early.

    To resume an attack, set `state` and `report` from a checkpoint before calling `run`.

    Args:
        config: The attack's parameters.
        target: The model to reprogram.
        task: The adversarial task.
    """

    def __init__(self, config: AttackConfig, target: TargetModel, task: Task) -> None:
        self.config = config
        self.frame = Frame(target.input_size, task.train.images.shape[1], config.grid_size)
        self.state: State | None = None
        self.report = Report(target.name, task.classes, self.frame.image_size, counts=target.counts)
        self.stop_reason = StopReason.COMPLETED
        self.on_step: Callable[[], None] = lambda: None
        self._target = target
        self._task = task
        self._blank_program = self.frame.build_program(np.zeros(self.frame.weights_shape, "f"))
        self._evaluation_reserve = ceil(RESEND_FACTOR * len(task.test))

    @property
    @abstractmethod
    def result(self) -> ReprogrammedModel:
        """The best program so far. Before training it is blank, and has no decoder."""

    def run(self) -> Report:
        """Run until the attack completes, aborts or is interrupted, and set `stop_reason`.

        Raises:
            AttackError: The query budget or the model's label count is too small for the task.
        """
        if self._target.max_queries < (min_queries := self._count_min_queries()):
            raise AttackError(
                f"--max-queries ({self._target.max_queries}) must be at least {min_queries} to "
                f"evaluate on {len(self._task.test)} test images. Raise --max-queries or lower "
                "--test-size."
            )
        report = self.report
        self.stop_reason, report.stop_message = StopReason.COMPLETED, COMPLETED_MESSAGE
        report.accuracy_with_program = None
        try:
            self._run_stages()
        except AttackAbortedError as error:
            self.stop_reason, report.stop_message = StopReason.ABORTED, str(error)
        except KeyboardInterrupt:
            self.stop_reason, report.stop_message = StopReason.INTERRUPTED, "Interrupted."
        self._finalize_report()
        return report

    @abstractmethod
    def _run_stages(self) -> None:
        """Measure the baseline, train and evaluate, updating `state` and `report`."""

    def _finalize_report(self) -> None:
        self.report.source_labels = self.result.list_source_labels(self.config.labels_per_class)
        self.report.program_count = len(self.result.programs)

    def _count_min_queries(self) -> int:
        return (self.config.evaluation_count + 2) * len(self._task.test) + 1

    @contextmanager
    def _track_training_queries(self, reserved_queries: int) -> Iterator[None]:
        """Count the block's queries as training, and exit it when only the reserve remains."""
        target, initial_counts = self._target, copy(self._target.counts)
        target.max_queries -= reserved_queries
        try:
            with suppress(QueryBudgetError):
                yield
        finally:
            target.max_queries += reserved_queries
            self.report.training_queries += target.counts.queries - initial_counts.queries
            self.report.training_detections += target.counts.detections - initial_counts.detections

    def _evaluate_result(self, is_final: bool) -> None:
        """Classify the test images through the target. An unanswered query counts as incorrect."""
        accuracy, abort_error = self.result.measure_accuracy(self._target, self._task.test)
        self._record_evaluation(accuracy)
        if is_final:
            self.report.accuracy_with_program = accuracy
        if abort_error:
            raise abort_error

    def _record_evaluation(self, accuracy: float) -> None:
        report, counts = self.report, self._target.counts
        report.evaluations.append(
            Evaluation(report.step_count, counts.queries, counts.account_count, accuracy)
        )
