"""The responses that the paper's probes get, from a new account after each ban."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from attack_client.attack_config import Method, build_config
from attack_client.errors import AttackAbortedError
from attack_client.mapping import LabelMapping
from attack_client.probing import create_estimator
from attack_client.program import Frame
from attack_client.trainer import Trainer, TrainingState
from benchmarks.outcomes.attacker import count_attack_costs, create_oracle, format_account_count
from benchmarks.outcomes.dataset import Split
from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.mnist import get_mnist_directory
from benchmarks.outcomes.programs import load_mnist_task
from benchmarks.outcomes.results import Metric, Results, Row, create_count_metric
from benchmarks.outcomes.row_group import RowGroup
from benchmarks.outcomes.served_model import ServedModel
from benchmarks.outcomes.trial import Counts, Job, Measurement, ServiceFactory

ACCOUNT_COUNT = 1000


@dataclass(frozen=True)
class PaperAttackTrial:
    """Runs only the training steps, so that the first account's first query is a probe."""

    probe_count: int

    def prepare_measurement(self, environment: Environment, model: ServedModel) -> Measurement:
        config = build_config(Method.PAPER, test_size=1, seed=environment.dataset.seed)
        task, label_count = load_mnist_task(environment, model, config), len(model.metadata.labels)
        frame = Frame(model.input_size, config.resolve_image_size(model.input_size))
        estimator = create_estimator(config, frame, surrogate=None)
        step_count = self.probe_count // (config.batch_size * estimator.queries_per_image) + 1
        trainer = Trainer(config, frame, task.train, estimator, step_count)
        initial_state = TrainingState(
            environment.dataset.create_rng("paper").standard_normal(frame.shape, np.float32),
            LabelMapping.from_label_order(label_count, len(task.classes), config.labels_per_class),
            recent_scores=np.empty((0, label_count), np.float32),
            recent_labels=np.empty(0, np.int64),
        )

        def measure(create_service: ServiceFactory) -> Counts:
            oracle = create_oracle(create_service(), config, ACCOUNT_COUNT, self.probe_count)
            state = initial_state
            with suppress(AttackAbortedError):
                for _ in range(step_count):
                    state = trainer.run_step(state, oracle.score_images)
            first_account_responses = oracle.counts.answers_per_account[0]
            return count_attack_costs(oracle) + Counter(first_responses=first_account_responses)

        return measure


def _list_jobs(environment: Environment) -> list[Job]:
    if environment.dataset.split is not Split.DEVELOPMENT:
        return []
    get_mnist_directory(environment)  # Export it once, before the workers need it.
    return [[PaperAttackTrial(environment.scale.paper_probe_count)]]


def _build_summary_rows(results: Results) -> Iterator[Row]:
    first_ban = Metric(
        lambda c: c["first_responses"] + 1 if c["bans"] else None, undefined_text="never"
    )
    for trial in results.list_trials(PaperAttackTrial):
        yield [
            "The paper's attack: first ban at query",
            *results.format_cells([trial], first_ban),
        ]
        yield [
            f"The paper's attack: responses to {trial.probe_count:,} probes, "
            f"{format_account_count(ACCOUNT_COUNT)}",
            *results.format_cells([trial], create_count_metric("responses")),
        ]


PAPER_ATTACK = RowGroup("paper", _list_jobs, _build_summary_rows)
