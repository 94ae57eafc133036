"""The search, its programs and its readout, against a small in-process model."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch.nn.functional import normalize

from attack_client.attack_config import Method, build_config
from attack_client.attack_runner import StopReason
from attack_client.checkpoint import load_checkpoint, save_checkpoint
from attack_client.errors import AttackAbortedError, AttackError, QueryBudgetError
from attack_client.local_model import LocalModel
from attack_client.local_training import train_on_surrogate
from attack_client.readout import fit_readout, measure_separability
from attack_client.report import QueryCounts
from attack_client.results import load_result, write_results
from attack_client.runner_factory import create_runner
from attack_client.tasks import load_task
from attack_client.transform import TransformProgram, sample_parameters
from tests.support.service_client import MODEL

CONFIG = build_config(Method.SEARCH)
TASK = load_task("digits", 16, 600, 200, np.random.default_rng(0))


class ThreeLabelModel:
    """A random linear classifier with a non-square input, and fewer labels than `TASK` has."""

    name, input_size, label_count, top_k = "three labels", (24, 32), 3, 3

    def __init__(self, max_queries=6000):
        self.max_queries, self.counts = max_queries, QueryCounts()
        self.weights = np.random.default_rng(0).normal(0, 0.02, (24 * 32 * 3, 3))

    def score_images(self, images, decoys=None):
        if self.counts.queries + len(images) > self.max_queries:
            raise QueryBudgetError("The query budget is spent.")
        self.counts.queries += len(images)
        return softmax(images.reshape(len(images), -1) @ self.weights, 1).astype(np.float32)


@pytest.fixture(scope="module")
def finished_runner():
    runner = create_runner(CONFIG, ThreeLabelModel(), TASK)
    runner.run()
    return runner


def test_search_works_with_fewer_labels_than_classes(finished_runner):
    report = finished_runner.report
    assert finished_runner.stop_reason is StopReason.COMPLETED
    assert report.accuracy_with_program > report.accuracy_without_program + 0.25


def test_resumed_search_equals_an_uninterrupted_one(finished_runner, tmp_path):
    interrupted = create_runner(CONFIG, ThreeLabelModel(), TASK)

    def interrupt_at_step_5():
        if interrupted.state.step_count == 5:
            raise KeyboardInterrupt

    interrupted.on_step = interrupt_at_step_5
    interrupted.run()
    assert len(interrupted.result.programs) == 3  # The partial result is usable.
    save_checkpoint(tmp_path, CONFIG, TASK, interrupted.state, interrupted.report)
    with pytest.raises(AttackError, match="different programs"):
        load_checkpoint(tmp_path, replace(CONFIG, program_count=2), TASK)
    resumed = create_runner(CONFIG, model := ThreeLabelModel(), TASK)
    resumed.state, resumed.report = load_checkpoint(tmp_path, CONFIG, TASK)
    model.counts = resumed.report.counts
    assert resumed.run() == finished_runner.report


def test_saved_result_predicts_the_same_and_is_replaced_whole(finished_runner, tmp_path):
    write_results(tmp_path, finished_runner.report, finished_runner.result)
    actual, expected = (
        result.predict_classes(ThreeLabelModel(), TASK.test.images)[0]
        for result in (load_result(tmp_path), finished_runner.result)
    )
    np.testing.assert_array_equal(actual, expected)
    unstarted = create_runner(CONFIG, ThreeLabelModel(), TASK)
    write_results(tmp_path, unstarted.report, unstarted.result)
    assert not list(tmp_path.glob("*.npz"))
    with pytest.raises(AttackError, match="ended before"):
        load_result(tmp_path)


def test_images_that_cannot_be_sent_count_as_incorrect(finished_runner):
    result, test = finished_runner.result, TASK.test[:96]
    accuracy, error = result.measure_accuracy(ThreeLabelModel(max_queries=3 * 48), test)
    class_scores, _ = result.predict_classes(ThreeLabelModel(), test.images)
    is_correct = (class_scores.argmax(1) == test.labels) & (np.arange(96) < 48)
    assert isinstance(error, AttackAbortedError)
    assert accuracy == pytest.approx(
        np.mean([is_correct[test.labels == c].mean() for c in range(10)])
    )
    assert 0.2 < accuracy < 0.55


def test_each_requested_evaluation_is_recorded_within_the_budget():
    runner = create_runner(replace(CONFIG, evaluation_count=2), ThreeLabelModel(), TASK)
    first, second, third = runner.run().evaluations
    assert 0 == first.step_count < second.step_count < third.step_count
    assert runner.stop_reason is StopReason.COMPLETED


@pytest.mark.parametrize("color", [0, 128, 255])
def test_programs_stay_in_range_for_constant_images(color):
    images, rng = np.full((2, 16, 16, 3), color, np.uint8), np.random.default_rng(0)
    program = TransformProgram.from_images(images, (24, 32))
    for _ in range(20):
        weights = program.weights._replace(parameters=sample_parameters(rng))
        queries = replace(program, weights=weights).embed_images(images)
        assert queries.shape == (2, 24, 32, 3)
        assert np.abs(queries).max() <= 1 + 1e-6


def test_readout_of_the_top_label_ignores_scores_and_other_labels():
    labels = np.arange(100) % 2
    scores = np.where(labels[:, None], [0.9, 0.08, 0.02], [0.6, 0.1, 0.3]).astype(np.float32)
    assert measure_separability(scores, labels, top_k=1) <= 0
    assert measure_separability(scores, labels, top_k=2) > 0.95
    readout = fit_readout(scores, labels, 2, top_k=2)
    assert (readout.compute_class_scores(scores).argmax(1) == labels).all()


def test_readout_handles_queries_that_were_all_refused():
    scores, labels = np.full((6, 4), np.nan, np.float32), np.arange(6) % 3
    assert np.isnan(fit_readout(scores, labels, 3, top_k=2).compute_class_scores(scores)).all()
    assert measure_separability(scores, labels, top_k=2) == 0


def test_surrogate_training_separates_the_classes_in_its_features():
    model, samples = LocalModel(MODEL), TASK.train[:100]
    initial = TransformProgram.from_images(samples.images, (128, 128))

    def measure_between_class_variance(program):
        queries = torch.from_numpy(program.embed_images(samples.images)).permute(0, 3, 1, 2)
        features = normalize(model.compute_features(queries)).numpy()
        class_means = np.stack([features[samples.labels == c].mean(0) for c in range(10)])
        return class_means.var(0).sum() / features.var(0).sum()

    trained = train_on_surrogate(model, initial, TASK.train[100:], step_count=25, seed=0)
    assert measure_between_class_variance(trained) > measure_between_class_variance(initial) + 0.03
