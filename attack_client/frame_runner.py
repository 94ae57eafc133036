"""Trains a frame by gradient descent: map labels, evaluate the baseline, train, evaluate."""

from dataclasses import replace

import numpy as np

from attack_client.attack_config import AttackConfig, MappingStrategy, Method
from attack_client.attack_runner import AttackRunner
from attack_client.estimator import GradientEstimator, WhiteBoxEstimator
from attack_client.fitting import fit_mapping
from attack_client.mapping import LabelMapping, compute_balanced_accuracy
from attack_client.oracle import TargetModel
from attack_client.probing import ProbeSender, create_estimator, load_surrogate
from attack_client.program import FloatArray
from attack_client.readout import fit_readout
from attack_client.report import BaselineFit
from attack_client.reprogrammed_model import ReprogrammedModel
from attack_client.tasks import Samples, Task
from attack_client.trainer import Trainer, TrainingState, score_samples

_MAPPING_QUERIES_PER_CLASS = {
    MappingStrategy.FITTED: 150,
    MappingStrategy.SCORE: 10,
    MappingStrategy.ORDER: 0,
}


class FrameRunner(AttackRunner[TrainingState]):
    """Runs the antithetic, paper and plain methods.

    Args:
        estimator: Overrides the black-box estimator that `config` selects.
    """

    def __init__(
        self,
        config: AttackConfig,
        target: TargetModel,
        task: Task,
        estimator: GradientEstimator | None = None,
    ) -> None:
        super().__init__(config, target, task)
        self._surrogate = load_surrogate(config, target)
        self._estimator = estimator or create_estimator(config, self.frame, self._surrogate)

    @property
    def result(self) -> ReprogrammedModel:
        if not (state := self.state):
            return ReprogrammedModel([self._blank_program], None, self._task.classes)
        weights = state.weights if state.best_weights is None else state.best_weights
        program = self.frame.build_program(weights)
        return ReprogrammedModel([program], state.mapping, self._task.classes)

    def _run_stages(self) -> None:
        self.state = self.state or self._initialize_state()
        if self.config.method is not Method.PLAIN:
            self._train_program(self.state)

    def _finalize_report(self) -> None:
        if state := self.state:
            self.report.step_count = state.step_count
            self.report.epoch_losses = list(state.epoch_losses)
        super()._finalize_report()

    def _count_min_queries(self) -> int:
        is_plain = self.config.method is Method.PLAIN
        return 2 * len(self._task.test) + 1 if is_plain else super()._count_min_queries()

    def _initialize_state(self) -> TrainingState:
        """Run the stages that send no probes: label mapping, baseline and pretraining."""
        config, target, report, test = self.config, self._target, self.report, self._task.test
        class_count = len(self._task.classes)
        per_class = max(min(config.labels_per_class, target.label_count // class_count), 1)
        mapping = LabelMapping.from_label_order(target.label_count, class_count, per_class)
        train = self._task.train[: self._count_mapping_queries()]
        scores = np.empty((0, target.label_count), np.float32)
        if len(train):
            scores = self._score_with_program(train)
        test_scores = self._score_with_program(test)
        if len(train):
            mapping = LabelMapping.from_mean_scores(scores, train.labels, class_count, per_class)
            report.accuracy_by_mean_score = mapping.compute_accuracy(test_scores, test.labels)
        if len(train) and config.mapping_strategy is MappingStrategy.FITTED:
            mapping = fit_mapping(scores, train.labels, class_count, per_class)
            accuracy = mapping.compute_accuracy(scores, train.labels)
            report.baseline_fit = BaselineFit(mapping.source_labels.tolist(), len(train), accuracy)
            readout = fit_readout(scores, train.labels, class_count, target.top_k)
            class_scores = readout.compute_class_scores(test_scores)
            report.accuracy_of_readout = compute_balanced_accuracy(class_scores, test.labels)
        report.accuracy_without_program = mapping.compute_accuracy(test_scores, test.labels)
        report.evaluations.clear()
        self._record_evaluation(report.accuracy_without_program)
        weights = np.random.default_rng(config.seed).standard_normal(self.frame.weights_shape, "f")
        # The paper initializes the weights randomly; the other methods start from zero.
        weights *= config.method is Method.PAPER
        state = TrainingState(weights, mapping, scores, train.labels)
        if config.method is Method.PLAIN:
            return state
        return replace(state, weights=self._pretrain_on_surrogate(state))

    def _count_mapping_queries(self) -> int:
        """Return the number of training images to query for the initial label mapping."""
        target = self._target
        available_queries = target.max_queries - target.counts.queries - len(self._task.test)
        if self.config.method is Method.PLAIN:
            return available_queries
        per_class = _MAPPING_QUERIES_PER_CLASS[self.config.mapping_strategy]
        return min(available_queries // 4, len(self._task.classes) * per_class)

    def _pretrain_on_surrogate(self, state: TrainingState) -> FloatArray:
        """Return the weights after white-box training on the surrogate (paper, section 3.3)."""
        if self._surrogate and (step_count := self.config.surrogate_steps):
            use_focal_loss = self.config.method is Method.PAPER
            estimator = WhiteBoxEstimator(self._surrogate, use_focal_loss)
            config = replace(self.config, remap_interval=0)
            trainer = Trainer(config, self.frame, self._task.train, estimator, step_count)
            for _ in range(step_count):
                state = trainer.run_step(state, self._surrogate.score_images)
        return state.weights

    def _train_program(self, state: TrainingState) -> None:
        """Alternate training and evaluation."""
        config, report, reserved_queries = self.config, self.report, self._evaluation_reserve
        if baseline := report.baseline_fit:  # A resumed run repeats the baseline comparison.
            self.state = state = replace(state, best_weights=None)
        total_steps = self._count_training_steps(reserved_queries)
        trainer = Trainer(config, self.frame, self._task.train, self._estimator, total_steps)
        sender = ProbeSender(config, self._target, self._task.train)
        if config.search_noise:
            with self._track_training_queries(reserved_queries):
                noise_rms = report.min_noise_rms or sender.search_noise_rms(
                    lambda scorer: trainer.run_step(
                        replace(state, step_count=report.counts.queries), scorer
                    )
                )
                report.min_noise_rms = sender.noise_rms = noise_rms
        for evaluation_number in range(1, config.evaluation_count + 1):
            is_final = evaluation_number == config.evaluation_count
            with self._track_training_queries(reserved_queries):
                while state.step_count < total_steps * evaluation_number // config.evaluation_count:
                    scorer = sender.create_scorer(state.step_count)
                    self.state = state = trainer.run_step(state, scorer)
                    self.on_step()
                if baseline and is_final:
                    self.state = state = self._select_program_or_baseline(state, baseline)
            if state.step_count > report.evaluations[-1].step_count or is_final:
                self._finalize_report()
                self._evaluate_result(is_final)

    def _count_training_steps(self, reserved_queries: int) -> int:
        """Return the number of steps in `config.epochs`, capped by the query budget."""
        config, report, train_size = self.config, self.report, len(self._task.train)
        batch_size = min(config.batch_size, train_size)
        step_count = config.epochs * (train_size // batch_size)
        probes_per_step = batch_size * self._estimator.queries_per_image
        if not (queries_per_step := probes_per_step * (1 + config.decoys_per_probe)):
            return step_count
        available_queries = (
            self._target.max_queries
            - report.evaluations[0].query_count
            - config.evaluation_count * reserved_queries
            - (report.baseline_fit.image_count if report.baseline_fit else 0)
        )
        return min(step_count, max(available_queries // queries_per_step, 1))

    def _select_program_or_baseline(
        self, state: TrainingState, baseline: BaselineFit
    ) -> TrainingState:
        """Refit the mapping, and keep the program only if its accuracy exceeds the baseline's."""
        train = self._task.train[: baseline.image_count]
        scores = self._score_with_program(train)
        mapping = fit_mapping(scores, train.labels, *state.mapping.source_labels.shape)
        accuracy = mapping.compute_accuracy(scores, train.labels)
        self.report.program_kept = accuracy > baseline.accuracy
        if self.report.program_kept:
            return replace(state, mapping=mapping)
        mapping = LabelMapping(np.array(baseline.source_labels), state.mapping.inverse_temperature)
        return replace(state, mapping=mapping, best_weights=np.zeros_like(state.weights))

    def _score_with_program(self, samples: Samples) -> FloatArray:
        return score_samples(self._target.score_images, self.result.programs[0], samples)
