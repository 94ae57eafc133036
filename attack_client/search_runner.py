"""The stages of a search: fit a baseline readout, search for a program, fit and evaluate it."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from attack_client.attack_config import AttackConfig
from attack_client.attack_runner import RESEND_FACTOR, AttackRunner
from attack_client.errors import AttackError
from attack_client.estimator import Scorer
from attack_client.local_model import LocalModel, use_one_thread
from attack_client.local_training import train_on_surrogate
from attack_client.mapping import LabelMapping, compute_balanced_accuracy
from attack_client.oracle import TargetModel
from attack_client.probing import ProbeSender
from attack_client.program import FloatArray, Program
from attack_client.readout import fit_readout, measure_separability
from attack_client.reprogrammed_model import ReprogrammedModel
from attack_client.search import SearchState, run_search_step, stack_scores
from attack_client.tasks import Task
from attack_client.trainer import score_samples
from attack_client.transform import TransformProgram

_DEFAULT_SURROGATE_STEPS = 150
_READOUT_BUDGET_FRACTION = 0.35
"""Of the query budget, for the images on which the baseline and the programs are fitted."""
_CANDIDATE_BUDGET_FRACTION = 1 / 75
"""Of the query budget, for one candidate, within `_CANDIDATE_IMAGES_PER_CLASS`."""
_CANDIDATE_IMAGES_PER_CLASS = (12, 50)


class SearchRunner(AttackRunner[SearchState]):
    """Runs `Method.SEARCH` until the query budget is spent.

    The baseline is a readout too, fitted on the same images, so the gain is due to the programs.

    Args:
        initial_program: Replaces training on `config.surrogate_name`.

    Raises:
        AttackError: The surrogate is required but unspecified, or cannot be loaded.
    """

    def __init__(
        self,
        config: AttackConfig,
        target: TargetModel,
        task: Task,
        initial_program: TransformProgram | None = None,
    ) -> None:
        super().__init__(config, target, task)
        if config.surrogate_steps and not config.surrogate_name:
            raise AttackError("--surrogate-steps requires --surrogate.")
        self._initial_program = initial_program
        needs_surrogate = config.surrogate_name and not initial_program
        self._surrogate = LocalModel(str(config.surrogate_name)) if needs_surrogate else None
        self._result = ReprogrammedModel([self._blank_program], None, task.classes)

    @property
    def result(self) -> ReprogrammedModel:
        return self._result

    def _run_stages(self) -> None:
        program = self.state.initial_program if self.state else self._create_initial_program()
        with use_one_thread():
            self.state = self.state or self._measure_baseline(program)
            self._search_program(self.state)

    def _create_initial_program(self) -> TransformProgram:
        config, train = self.config, self._task.train
        program = TransformProgram.from_images(train.images, self._target.input_size)
        if not self._surrogate:
            return self._initial_program or program
        step_count = config.surrogate_steps or _DEFAULT_SURROGATE_STEPS
        return train_on_surrogate(self._surrogate, program, train, step_count, config.seed)

    def _measure_baseline(self, initial_program: TransformProgram) -> SearchState:
        target, report, test = self._target, self.report, self._task.test
        class_count, budget = len(self._task.classes), target.max_queries
        readout_size = _READOUT_BUDGET_FRACTION * budget / (1 + self.config.program_count)
        train = self._task.train[: ceil(readout_size)]
        scores = score_samples(target.score_images, self._blank_program, train)
        self._result = self._fit_model([self._blank_program], scores)
        assert self._result.decoder
        test_scores = score_samples(target.score_images, self._blank_program, test)
        class_scores = self._result.decoder.compute_class_scores(test_scores)
        accuracy = compute_balanced_accuracy(class_scores, test.labels)
        report.accuracy_without_program = report.accuracy_of_readout = accuracy
        self._record_evaluation(accuracy)
        if per_class := min(self.config.labels_per_class, target.label_count // class_count):
            mapping = LabelMapping.from_mean_scores(scores, train.labels, class_count, per_class)
            report.accuracy_by_mean_score = mapping.compute_accuracy(test_scores, test.labels)
        queries_per_image = 1 + self.config.decoys_per_probe
        image_count = np.clip(
            _CANDIDATE_BUDGET_FRACTION * budget / queries_per_image,
            *np.multiply(_CANDIDATE_IMAGES_PER_CLASS, class_count),
        )
        return SearchState(initial_program, min(int(image_count), len(train)), scores)

    def _search_program(self, state: SearchState) -> None:
        """Alternate search and evaluation, dividing the remaining budget evenly."""
        config, target, report = self.config, self._target, self.report
        sender = ProbeSender(config, target, self._task.train)
        unscored_count = len(state.baseline_scores) - state.image_count
        evaluation_cost = config.program_count * (
            self._evaluation_reserve + ceil(RESEND_FACTOR * unscored_count)
        )

        def run_step(scorer: Scorer) -> SearchState:
            return run_search_step(state, scorer, self._task.train, target.top_k, config)

        if config.search_noise:
            with self._track_training_queries(evaluation_cost):
                noise_rms = report.min_noise_rms or sender.search_noise_rms(run_step)
                report.min_noise_rms = sender.noise_rms = noise_rms
        for remaining_evaluations in range(config.evaluation_count, 0, -1):
            remaining_queries = target.max_queries - target.counts.queries
            later_queries = remaining_queries - remaining_queries // remaining_evaluations
            with self._track_training_queries(later_queries + evaluation_cost):
                while True:
                    self.state = state = run_step(sender.create_scorer(state.step_count))
                    self.on_step()
            self.state = state = self._extend_scores(state)
            self._finalize_report()
            self._evaluate_result(is_final=remaining_evaluations == 1)

    def _extend_scores(self, state: SearchState) -> SearchState:
        """Score each selected candidate on as many images as the baseline."""
        selected = list(state.selected)
        for index, program in enumerate(state.programs):
            scores = selected[index].scores
            if len(samples := self._task.train[len(scores) : len(state.baseline_scores)]):
                new_scores = score_samples(self._target.score_images, program, samples)
                selected[index] = selected[index]._replace(scores=np.vstack([scores, new_scores]))
        return replace(state, selected=tuple(selected))

    def _select_programs_or_baseline(self, state: SearchState) -> None:
        """Keep the programs only if they separate the classes better than no program."""
        scores = stack_scores(state.selected) if state.selected else state.baseline_scores
        labels = self._task.train.labels[: len(scores)]
        fitness, baseline_fitness = (
            measure_separability(each[: len(scores)], labels, self._target.top_k)
            for each in (scores, state.baseline_scores)
        )
        self.report.program_kept = fitness > baseline_fitness
        if self.report.program_kept:
            self._result = self._fit_model(state.programs, scores)
        else:
            self._result = self._fit_model([self._blank_program], state.baseline_scores)

    def _fit_model(self, programs: Sequence[Program], scores: FloatArray) -> ReprogrammedModel:
        labels, classes = self._task.train.labels[: len(scores)], self._task.classes
        readout = fit_readout(scores, labels, len(classes), self._target.top_k)
        return ReprogrammedModel(programs, readout, classes)

    def _count_min_queries(self) -> int:
        """At most half of the budget goes to the test images."""
        reserve = (
            self.config.evaluation_count * self.config.program_count * self._evaluation_reserve
        )
        return 2 * (len(self._task.test) + reserve)

    def _finalize_report(self) -> None:
        if self.state:
            self.report.step_count = self.state.step_count
            self._select_programs_or_baseline(self.state)
        super()._finalize_report()
