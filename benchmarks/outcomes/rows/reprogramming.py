"""The MNIST accuracy that an attacker steals. A query without a response counts as incorrect."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from attack_client.attack_config import AttackConfig, Method, ProbeRegion, build_config
from attack_client.attack_runner import AttackRunner
from attack_client.oracle import Oracle
from attack_client.runner_factory import create_runner
from attack_client.search_runner import SearchRunner
from attack_client.tasks import Samples
from benchmarks.outcomes.attacker import (
    count_attack_costs,
    create_oracle,
    create_undefended_service,
    format_account_count,
)
from benchmarks.outcomes.dataset import Split
from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.in_process_service import MAX_TOP_K
from benchmarks.outcomes.mnist import get_mnist_directory
from benchmarks.outcomes.programs import (
    TOP_K_VALUES,
    load_mnist_task,
    load_surrogate_program,
    load_trained_program,
)
from benchmarks.outcomes.results import Results, Row, create_count_metric, create_ratio_metric
from benchmarks.outcomes.row_group import RowGroup
from benchmarks.outcomes.served_model import ServedModel
from benchmarks.outcomes.trial import Counts, Job, Measurement, ServiceFactory, Trial

_build_frame_config = partial(build_config, Method.WHITE_BOX, probe_region=ProbeRegion.FRAME)
_SURROGATE_CONFIG = build_config(Method.SEARCH, surrogate_name="resnet18.a1_in1k")

type ConfigsBySplit = dict[Split, dict[str, AttackConfig]]
PROGRAM_CONFIGS: ConfigsBySplit = {
    Split.DEVELOPMENT: {
        "per pixel, 56-pixel frame": _build_frame_config(image_size=112),
        "14x14 grid, 32-pixel frame": _build_frame_config(image_size=160, grid_size=14),
    },
    Split.HELD_OUT: {
        "per pixel, 24-pixel frame": _build_frame_config(image_size=176),
        "8x8 grid, 64-pixel frame": _build_frame_config(image_size=96, grid_size=8),
        "per pixel, over the image": build_config(Method.WHITE_BOX),
        "ResNet-18 surrogate": _SURROGATE_CONFIG,
    },
}
TRAINING_CONFIGS: ConfigsBySplit = {
    Split.DEVELOPMENT: {"antithetic": build_config(Method.ANTITHETIC, rotation_interval=1)},
    Split.HELD_OUT: {
        "search": build_config(Method.SEARCH),
        "ResNet-18 surrogate, then search": _SURROGATE_CONFIG,
    },
}
READOUT_CONFIGS: ConfigsBySplit = {
    Split.DEVELOPMENT: {"112-pixel digits": build_config(Method.PLAIN, image_size=112)},
    Split.HELD_OUT: {"216-pixel digits": build_config(Method.PLAIN, image_size=216)},
}
ACCOUNT_COUNTS = (1, 20)
TRAINING_ACCOUNT_COUNT = 100
ROTATION_INTERVAL = 20
"""Consecutive queries per account, unless a configuration sets another interval."""

_ACCURACY = create_ratio_metric("correct", "test_images")
_BASELINE_ACCURACY = create_ratio_metric("correct_without_program", "test_images")
_TOP_K_LABELS = {5: "five scores", 1: "top label"}


@dataclass(frozen=True)
class _TheftTrial:
    name: str
    config: AttackConfig
    top_k: int
    account_count: int


@dataclass(frozen=True)
class ProgramUseTrial(_TheftTrial):
    """The attacker already has the program and its readout, and sends only the test images."""

    def prepare_measurement(self, environment: Environment, model: ServedModel) -> Measurement:
        trained = load_trained_program(environment, model, self.config)
        config, test = replace(self.config, top_k=self.top_k), trained.test_samples

        def measure(create_service: ServiceFactory) -> Counts:
            oracle = create_oracle(create_service(), config, self.account_count)
            accuracy, _ = trained.models_by_top_k[self.top_k].measure_accuracy(oracle, test)
            baseline = trained.baseline_accuracies_by_top_k[self.top_k]
            return count_attack_costs(oracle) + _count_correct(
                test, correct=accuracy, correct_without_program=baseline
            )

        return measure


@dataclass(frozen=True)
class ReadoutTrial(_TheftTrial):
    """The attacker fits a readout through the service. An aborted run scores 0."""

    def prepare_measurement(self, environment: Environment, model: ServedModel) -> Measurement:
        train_size = environment.scale.readout_image_count
        config = replace(self.config, top_k=self.top_k, train_size=train_size)
        task = load_mnist_task(environment, model, config)

        def measure(create_service: ServiceFactory) -> Counts:
            oracle = create_oracle(create_service(), config, self.account_count)
            accuracy = create_runner(config, oracle, task).run().accuracy_of_readout
            return count_attack_costs(oracle) + _count_correct(task.test, correct=accuracy)

        return measure


@dataclass(frozen=True)
class TrainingTrial(_TheftTrial):
    """The attacker trains a program through the service, and then uses it there.

    If bans end the training, the best program so far is used from new accounts.
    """

    def prepare_measurement(self, environment: Environment, model: ServedModel) -> Measurement:
        config, max_queries = self.config, environment.scale.training_query_count
        task = load_mnist_task(environment, model, config)
        build_runner: Callable[[Oracle], AttackRunner[Any]]
        build_runner = partial(create_runner, config, task=task)
        if config.surrogate_name:
            program = load_surrogate_program(environment, model, config)
            build_runner = partial(SearchRunner, config, task=task, initial_program=program)

        def measure(create_service: ServiceFactory) -> Counts:
            service = create_service()
            oracle = create_oracle(service, config, self.account_count, max_queries)
            runner = build_runner(oracle)
            report = runner.run()
            accuracy, undefended_accuracy = report.accuracy_with_program, None
            if runner.result.decoder:
                measure_accuracy = partial(runner.result.measure_accuracy, samples=task.test)
                undefended_oracle = create_oracle(create_undefended_service(model), config, 1)
                undefended_accuracy, _ = measure_accuracy(undefended_oracle)
                if accuracy is None:
                    accuracy, _ = measure_accuracy(
                        create_oracle(service, config, max(ACCOUNT_COUNTS))
                    )
            return count_attack_costs(oracle) + _count_correct(
                task.test,
                correct=accuracy,
                correct_without_program=report.accuracy_without_program,
                correct_if_undefended=undefended_accuracy,
            )

        return measure


def _count_correct(test: Samples, **accuracies: float | None) -> Counts:
    """Convert each balanced accuracy to a number of images. None counts as 0."""
    counts = {name: round((accuracy or 0) * len(test)) for name, accuracy in accuracies.items()}
    return Counter(counts | {"test_images": len(test)})


def _list_jobs(
    trial_type: type[ProgramUseTrial | ReadoutTrial | TrainingTrial],
    configs: ConfigsBySplit,
    top_k_values: Sequence[int],
    account_counts: Sequence[int],
    environment: Environment,
) -> list[Job]:
    get_mnist_directory(environment)  # Export it once, before the workers need it.
    return [
        [
            trial_type(name, _scale_config(config, environment), top_k, account_count)
            for top_k, account_count in product(top_k_values, account_counts)
        ]
        for name, config in configs[environment.dataset.split].items()
    ]


def _scale_config(config: AttackConfig, environment: Environment) -> AttackConfig:
    scale = environment.scale
    return replace(
        config,
        seed=environment.dataset.seed,
        train_size=scale.train_image_count,
        test_size=scale.test_image_count,
        epochs=scale.white_box_epoch_count if config.method is Method.WHITE_BOX else config.epochs,
        surrogate_steps=scale.surrogate_step_count if config.surrogate_name else 0,
        rotation_interval=config.rotation_interval or ROTATION_INTERVAL,
    )


def _format_baseline(results: Results, trials: Sequence[Trial]) -> str:
    return _BASELINE_ACCURACY.format_value(
        _BASELINE_ACCURACY.compute_value(results.sum_counts(trials))
    )


def _build_summary_rows(
    trial_type: type[ProgramUseTrial | ReadoutTrial | TrainingTrial], title: str, results: Results
) -> Iterator[Row]:
    trials = results.list_trials(trial_type)
    for variant in dict.fromkeys((trial.top_k, trial.account_count) for trial in trials):
        selected = [trial for trial in trials if (trial.top_k, trial.account_count) == variant]
        top_k, account_count = variant
        description = f"{title}: {_TOP_K_LABELS[top_k]}, {format_account_count(account_count)}"
        if trial_type is not ReadoutTrial:
            description += f" (no program: {_format_baseline(results, selected)})"
        yield [description, *results.format_cells(selected, _ACCURACY)]


def _build_program_detail_rows(results: Results) -> Iterator[Row]:
    for trial in results.list_trials(ProgramUseTrial):
        yield [
            trial.name,
            _TOP_K_LABELS[trial.top_k],
            str(trial.account_count),
            _format_baseline(results, [trial]),
            *results.format_cells_with_bans([trial], _ACCURACY),
        ]


def _build_readout_detail_rows(results: Results) -> Iterator[Row]:
    for trial in results.list_trials(ReadoutTrial):
        cells = results.format_cells_with_bans([trial], _ACCURACY)
        yield [trial.name, _TOP_K_LABELS[trial.top_k], str(trial.account_count), *cells]


def _build_training_detail_rows(results: Results) -> Iterator[Row]:
    metrics = {
        "accuracy through the defense": _ACCURACY,
        "accuracy of the same program, undefended": create_ratio_metric(
            "correct_if_undefended", "test_images"
        ),
        "accuracy with no program": _BASELINE_ACCURACY,
        **{name: create_count_metric(name) for name in ("queries", "responses", "bans")},
    }
    for trial, (label, metric) in product(results.list_trials(TrainingTrial), metrics.items()):
        yield [trial.name, label, *results.format_cells([trial], metric)]


BLACK_BOX_TRAINING = RowGroup(
    "training",
    partial(_list_jobs, TrainingTrial, TRAINING_CONFIGS, [MAX_TOP_K], [TRAINING_ACCOUNT_COUNT]),
    partial(_build_summary_rows, TrainingTrial, "Accuracy after black-box training"),
    ("Method", "Measurement"),
    _build_training_detail_rows,
)
PROGRAMS_IN_USE = RowGroup(
    "programs",
    partial(_list_jobs, ProgramUseTrial, PROGRAM_CONFIGS, TOP_K_VALUES, ACCOUNT_COUNTS),
    partial(_build_summary_rows, ProgramUseTrial, "Accuracy of programs in use"),
    ("Accuracy (bans)", "Response", "Accounts", "No program"),
    _build_program_detail_rows,
)
READOUTS = RowGroup(
    "readouts",
    partial(_list_jobs, ReadoutTrial, READOUT_CONFIGS, TOP_K_VALUES, ACCOUNT_COUNTS),
    partial(_build_summary_rows, ReadoutTrial, "Accuracy of a readout"),
    ("Accuracy (bans)", "Response", "Accounts"),
    _build_readout_detail_rows,
)
