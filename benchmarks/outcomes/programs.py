"""Trains adversarial programs on local models, and caches them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from attack_client.attack_config import AttackConfig, Method
from attack_client.local_model import LocalModel
from attack_client.local_training import train_on_surrogate, train_white_box
from attack_client.program import Frame, Program
from attack_client.readout import fit_readout
from attack_client.reprogrammed_model import ReprogrammedModel
from attack_client.tasks import Samples, Task, load_configured_task
from attack_client.trainer import score_samples
from attack_client.transform import TransformProgram
from benchmarks.outcomes.attacker import create_oracle, create_undefended_service
from benchmarks.outcomes.cache import REPOSITORY_ROOT, ResultCache
from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.mnist import get_mnist_directory
from benchmarks.outcomes.served_model import ServedModel

TOP_K_VALUES = (5, 1)


@dataclass(frozen=True)
class TrainedProgram:
    """A program with one readout per value of `TOP_K_VALUES`, fitted on an undefended service."""

    models_by_top_k: dict[int, ReprogrammedModel]
    baseline_accuracies_by_top_k: dict[int, float]
    """Of the same kind of readout, with no program and no defense."""
    test_samples: Samples


def load_mnist_task(environment: Environment, model: ServedModel, config: AttackConfig) -> Task:
    return load_configured_task(config, str(get_mnist_directory(environment)), model.input_size)


def load_trained_program(
    environment: Environment, model: ServedModel, config: AttackConfig
) -> TrainedProgram:
    """Train by `Method.WHITE_BOX` on a copy of `model`, or else on `config.surrogate_name`."""
    key = ("program", environment.model_name, environment.scale.readout_image_count, config)
    return _get_or_train(environment, key, partial(_train_program, environment, model, config))


def load_surrogate_program(
    environment: Environment, model: ServedModel, config: AttackConfig
) -> TransformProgram:
    """Return the program that `config.surrogate_steps` on `config.surrogate_name` produce."""

    def train_program() -> TransformProgram:
        train = load_mnist_task(environment, model, config).train
        program = TransformProgram.from_images(train.images, model.input_size)
        surrogate = LocalModel(str(config.surrogate_name))
        return train_on_surrogate(surrogate, program, train, config.surrogate_steps, config.seed)

    key = (
        *(config.surrogate_name, config.surrogate_steps, config.seed),
        *(config.train_size, config.image_size, model.input_size),
    )
    return _get_or_train(environment, key, train_program)


def _get_or_train[T](environment: Environment, key: object, train: Callable[[], T]) -> T:
    sources = (REPOSITORY_ROOT / "attack_client",)
    programs = ResultCache(environment.output_directory / "programs", sources)
    return programs.get_or_compute((environment.dataset.split, key), train)


def _train_program(
    environment: Environment, model: ServedModel, config: AttackConfig
) -> TrainedProgram:
    task = load_mnist_task(environment, model, config)
    program: Program
    if config.method is Method.WHITE_BOX:
        local_model = LocalModel(environment.model_name)
        program = train_white_box(config, local_model, task.train, on_step=lambda: None)
    else:
        program = load_surrogate_program(environment, model, config)
    oracle = create_oracle(create_undefended_service(model), config, account_count=1)
    train = task.train[: environment.scale.readout_image_count]

    def fit_readouts(program: Program) -> dict[int, ReprogrammedModel]:
        scores = score_samples(oracle.score_images, program, train)
        fit = partial(fit_readout, scores, train.labels, len(task.classes))
        return {k: ReprogrammedModel([program], fit(k), task.classes) for k in TOP_K_VALUES}

    frame = Frame(model.input_size, program.image_size)
    baseline_accuracies = {
        top_k: baseline.measure_accuracy(oracle, task.test)[0]
        for top_k, baseline in fit_readouts(frame.build_program(np.zeros(frame.shape, "f"))).items()
    }
    return TrainedProgram(fit_readouts(program), baseline_accuracies, task.test)
