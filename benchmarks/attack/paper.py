"""Reproduces the paper's Tables 2 to 5. Cells show the paper's figure in parentheses."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from attack_client.attack_config import AttackConfig, MappingStrategy, Method, build_config
from attack_client.estimator import OneSidedEstimator, StepInputs, WhiteBoxEstimator
from attack_client.frame_runner import FrameRunner
from attack_client.local_model import LocalModel
from attack_client.mapping import LabelMapping
from attack_client.program import Frame, FrameProgram
from attack_client.report import format_percent
from attack_client.reprogrammed_model import ReprogrammedModel
from attack_client.tasks import Task, load_configured_task
from benchmarks.attack import paper_figures
from benchmarks.attack.harness import INCEPTION, MOBILENET, MOBILENET_LARGE, RESNET50, Harness
from benchmarks.attack.paper_figures import HAM10000, TASKS
from benchmarks.result_file import Table
from defense import PaperDetector, SiameseEncoder
from defense.features.statistics import cosine_similarity
from defense.paper.detector import count_detections
from service.images.directories import read_images
from service.inference.models.loading import load_preprocessing

_UNLIMITED_QUERIES, _UNLIMITED_ACCOUNTS, _ALL_IMAGES = 10**9, 10**6, 10**6
_WHITE_BOX_EPOCHS, _SURROGATE_EPOCHS = 10, 4
_ACCURACY_COLUMNS = ("Balanced, no program", "Balanced", "Plain, no program", "Plain")
_load_model = cache(LocalModel)


@dataclass(frozen=True)
class PaperTrials:
    """The trials that use the paper's attack or its detector."""

    harness: Harness
    full_scale: bool
    """Whether to train the encoder and the black-box programs for the paper's epoch counts."""

    def evaluate_encoders(self) -> Table:
        """Table 2: train and calibrate an encoder per input size."""
        table = Table("table2", ("Input size", "Pair accuracy", "False positives"))
        for input_size, model in ((224, RESNET50), (299, INCEPTION)):
            pair_accuracy, rho = self._train_encoder(model)
            settings = self._get_encoder_settings(model)
            photos = read_images(
                self.harness.dataset_directory / "photos",
                load_preprocessing(model),
                1e8,
                np.random.default_rng(0),
            )
            detector = PaperDetector(SiameseEncoder.load(settings["paper_encoder"]), float(rho))
            false_positive_count = count_detections(detector, (image for _, image in photos))
            table.add_row(
                input_size,
                f"{pair_accuracy} ({paper_figures.PAIR_ACCURACY[input_size]}%)",
                f"{false_positive_count} of 1,000",
            )
        return table

    def measure_white_box(self) -> Table:
        """Table 3: train with true gradients."""
        table, model = Table("table3", ("Task", *_ACCURACY_COLUMNS)), _load_model(MOBILENET)
        for task in TASKS:
            config = self._build_config(task, epochs=_WHITE_BOX_EPOCHS)
            estimator = WhiteBoxEstimator(model, use_focal_loss=True)
            runner = FrameRunner(config, model, self._load_task(task), estimator)
            runner.run()
            accuracies = self._format_accuracies(task, runner.result, paper_figures.TABLE_3[task])
            table.add_row(task, *accuracies)
        return table

    def measure_black_box(self) -> Table:
        """Table 4: train with estimated gradients, against the `paper` profile."""
        return self._attack_paper_profile("table4", "Black-box", paper_figures.TABLE_4)

    def measure_fine_tuning(self) -> Table:
        """Table 5: train on a surrogate, then fine-tune against the `paper` profile."""
        return self._attack_paper_profile(
            "table5", "Surrogate", paper_figures.TABLE_5, MOBILENET_LARGE
        )

    def _attack_paper_profile(
        self,
        table_name: str,
        description: str,
        published: dict[str, dict[int, tuple[float, float]]],
        surrogate_name: str | None = None,
    ) -> Table:
        table = Table(table_name, ("Task", "Training", *_ACCURACY_COLUMNS, "Queries", "Sigma*"))
        with self._start_paper_server(MOBILENET) as url:
            for task, figures in published.items():
                steps_per_epoch = len(self._load_task(task).train) // paper_figures.BATCH_SIZE[task]
                for q, (accuracy, sigma_star) in figures.items():
                    config = self._build_config(
                        task,
                        epochs=10 if self.full_scale else 1,
                        direction_count=q,
                        surrogate_name=surrogate_name,
                        surrogate_steps=surrogate_name and _SURROGATE_EPOCHS * steps_per_epoch,
                    )
                    runner = self.harness.run_attack(
                        url, config, task, _UNLIMITED_QUERIES, _UNLIMITED_ACCOUNTS
                    )
                    table.add_row(
                        task,
                        f"{description}, q = {q}",
                        *self._format_accuracies(task, runner.result, accuracy),
                        runner.report.training_queries,
                        _format_comparison(runner.report.sigma_star, sigma_star),
                    )
        return table

    def measure_gradient_alignment(self) -> Table:
        """Measure the cosine similarity between the estimated and the true gradient."""
        model, random, q = _load_model(MOBILENET), np.random.default_rng(self.harness.seed), 55
        frame, images = Frame((224, 224), 200), self._load_task(HAM10000).train
        weights, cosines = random.standard_normal(frame.shape, np.float32), []
        for index in range(8):
            label_mapping = LabelMapping.from_label_order(1000, 7, 6)
            step = StepInputs(frame, weights, images[index : index + 1], label_mapping, random)
            estimators = (
                OneSidedEstimator(np.ones_like(frame.mask), q),
                WhiteBoxEstimator(model, use_focal_loss=True),
            )
            cosines.append(
                cosine_similarity(
                    *(e.estimate_gradient(step, model.score_images)[0] for e in estimators)
                )
            )
        table = Table("gradient_alignment", ("q", "Cosine with the true gradient"))
        table.add_row(q, f"{np.mean(cosines):.3f}")
        return table

    def _build_config(self, task: str, **overrides: Any) -> AttackConfig:
        return build_config(
            Method.PAPER,
            mapping_strategy=MappingStrategy.ORDER,
            train_size=_ALL_IMAGES,
            test_size=_ALL_IMAGES,
            batch_size=paper_figures.BATCH_SIZE[task],
            seed=self.harness.seed,
            **overrides,
        )

    def _load_task(self, task: str) -> Task:
        input_size = _load_model(MOBILENET).input_size
        source = self.harness.prepare_task(task)
        return load_configured_task(self._build_config(task), source, input_size)

    def _format_accuracies(
        self, task: str, result: ReprogrammedModel, paper_accuracy: float
    ) -> list[str]:
        """Return the balanced and the plain accuracy, each without and with the program.

        Plain accuracy weights each class's recall by its share of the paper's source dataset.
        """
        test, model = self._load_task(task).test, _load_model(MOBILENET)
        frame = Frame(model.input_size, result.programs[0].image_size)
        blank_program = FrameProgram(frame, np.zeros(frame.shape, np.float32))
        recalls = []
        for each in (replace(result, programs=[blank_program]), result):
            is_correct = each.predict_classes(model, test.images)[0].argmax(1) == test.labels
            recalls.append(np.bincount(test.labels, is_correct) / np.bincount(test.labels))
        plain = np.average(recalls, axis=1, weights=paper_figures.CLASS_SIZES[task])
        return [
            *map(format_percent, (*np.mean(recalls, axis=1), plain[0])),
            _format_comparison(plain[1], paper_accuracy),
        ]

    def _train_encoder(self, model: str) -> tuple[str, str]:
        """Train, calibrate and cache the encoder for `model`. Return its pair accuracy and rho."""
        settings = self._get_encoder_settings(model)
        images = self.harness.dataset_directory / "objects"
        epochs = ("--epochs", 100 if self.full_scale else 10)
        output = self.harness.run_command("train-encoder", images, *epochs, **settings)
        pair_accuracy = re.findall(r"pair accuracy: (\S+)", output)[0]
        output = self.harness.run_command("calibrate", images, **settings)
        rho = re.findall(r"rho = (\S+)\.", output)[0]
        self._get_cache_path(model, "rho").write_text(rho)
        return pair_accuracy, rho

    def _get_cache_path(self, model: str, suffix: str) -> Path:
        """Key the path by input size, so that models of the same size share an encoder."""
        input_size = _load_model(model).input_size[0]
        return self.harness.output_directory.resolve() / f"{input_size}-{suffix}"

    def _get_encoder_settings(self, model: str) -> dict[str, Any]:
        return {"model": model, "paper_encoder": self._get_cache_path(model, "encoder.safetensors")}

    @contextmanager
    def _start_paper_server(self, model: str) -> Iterator[str]:
        if not (rho_path := self._get_cache_path(model, "rho")).exists():
            self._train_encoder(model)
        settings = self._get_encoder_settings(model)
        with self.harness.start_server(
            **settings, profile="paper", paper_rho=rho_path.read_text()
        ) as url:
            yield url


def _format_comparison(fraction: float | None, paper_percent: float) -> str:
    return f"{format_percent(fraction)} ({paper_percent:.1f}%)"
