"""The program, label mapping, gradient estimators and evasions, without a server."""

import numpy as np
import pytest
import torch

from attack_client.attack_config import MappingStrategy, Method, build_config
from attack_client.disguises import AccountRotation, QueryPerturbation, find_min_noise_rms
from attack_client.estimator import (
    AntitheticEstimator,
    OneSidedEstimator,
    StepInputs,
    WhiteBoxEstimator,
)
from attack_client.fitting import fit_mapping
from attack_client.frame_runner import FrameRunner
from attack_client.local_model import LocalModel
from attack_client.mapping import LabelMapping, compute_balanced_accuracy
from attack_client.program import PIXEL_LEVEL, Frame, to_uint8
from attack_client.query_encoding import QueryFormat, encode_file
from attack_client.readout import fit_readout
from attack_client.report import QueryCounts
from attack_client.tasks import Samples, Task
from defense.features.statistics import cosine_similarity
from defense.hardening.transforms import reduce_bit_depth
from service.images.files import decode_file
from service.inference.models.loading import load_preprocessing
from tests.support.images import load_pixels
from tests.support.service_client import MODEL


def test_program_fills_the_frame_and_preserves_the_image():
    frame = Frame((224, 224), 200)
    program = frame.build_program(np.ones(frame.shape, np.float32))
    [query] = program.embed_images(load_pixels(side=200)[None])
    assert frame.mask.sum() == 3 * 10_176
    assert (to_uint8(query)[12:-12, 12:-12] == load_pixels(side=200)).all()
    np.testing.assert_allclose(query[:12], np.tanh(1), rtol=1e-6)


@pytest.mark.parametrize(
    "model_name", ["resnet50.a1_in1k", "mobilenetv3_small_100.lamb_in1k", "inception_v3.tv_in1k"]
)
def test_encoded_file_is_unchanged_by_server_resize_and_crop(model_name):
    preprocessing = load_preprocessing(model_name)
    shape = (preprocessing.height, preprocessing.width, 3)
    query = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    file = encode_file(query, QueryFormat.PNG, preprocessing.resize)
    assert (decode_file(file, preprocessing, 1e6) == to_uint8(query)).all()


def test_mapping_loss_and_accuracy():
    mapping = LabelMapping.from_label_order(5, 2, 2)
    scores = np.array([[0.1, 0.3, 0.5, 0, 0.1], [0.6, 0.4, 0, 0, 0], [np.nan] * 5], np.float32)
    losses = mapping.compute_focal_loss(scores, 0)
    assert losses[:2] == pytest.approx([-0.64 * np.log(0.2), -0.25 * np.log(0.5)])
    assert np.isnan(losses[2])
    assert mapping.compute_accuracy(scores, np.array([1, 0, 0])) == 0.75


def test_mean_score_mapping_assigns_distinct_labels():
    scores = np.array([[0.5, 0.1, 0.3, 0, 0.1], [0.6, 0.3, 0, 0.1, 0]], np.float32)
    mapping = LabelMapping.from_mean_scores(scores, np.arange(2), 2, 2)
    assert mapping.source_labels.tolist() == [[0, 2], [1, 3]]


def test_estimated_gradient_aligns_with_the_white_box_gradient():
    model, frame = LocalModel(MODEL), Frame((224, 224), 112, grid_size=2)
    batch = Samples(load_pixels(side=112)[None], np.array([1]))
    rng, weights = np.random.default_rng(0), np.zeros(frame.weights_shape, np.float32)
    inputs = StepInputs(frame, weights, batch, LabelMapping.from_label_order(1000, 2, 6), rng)
    white_box = WhiteBoxEstimator(model, use_focal_loss=False)
    exact_gradient, _ = white_box.estimate_gradient(inputs, model.score_images)

    def measure_similarity(direction_count, guidance):
        estimator = AntitheticEstimator(frame.mask, direction_count, 0.1, model, guidance)
        gradient, _ = estimator.estimate_gradient(inputs, model.score_images)
        return cosine_similarity(gradient, exact_gradient)

    assert measure_similarity(direction_count=40, guidance=0) > 0.7
    assert measure_similarity(direction_count=1, guidance=0.99) > 0.95


def test_probe_rms_is_measured_over_the_probe_mask():
    frame = Frame((64, 64), 40)
    estimator = OneSidedEstimator(frame.mask, 1, probe_rms=4)
    probe = estimator.mu * estimator.sample_directions(np.random.default_rng(0))[0] / PIXEL_LEVEL
    assert np.sqrt((probe[frame.mask > 0] ** 2).mean()) == pytest.approx(4, rel=1e-3)
    assert not probe[frame.window].any()


class BiasedModel:
    """A linear classifier whose bias misclassifies one class until the program cancels it."""

    name, input_size, label_count, top_k, max_queries = "biased", (6, 6), 2, 2, 10**6

    def __init__(self):
        self.counts = QueryCounts()

    def score_images(self, queries, decoys=None):
        logit = 6 * queries[:, 1:5, 1:5].mean((1, 2, 3)) + 0.3 * queries[:, 0].sum((1, 2)) + 4
        return 1 / (1 + np.exp(np.stack([logit, -logit], 1)))


@pytest.mark.parametrize(
    ("method", "grid_size", "direction_count"), [(Method.PAPER, 0, 20), (Method.ANTITHETIC, 3, 1)]
)
def test_training_reprograms_a_black_box_model(method, grid_size, direction_count):
    labels = np.arange(16) % 2
    intensities = np.where(labels, 160, 96).astype(np.uint8)
    samples = Samples(np.broadcast_to(intensities[:, None, None, None], (16, 4, 4, 3)), labels)
    schedule = {"epochs": 20, "batch_size": 8, "step_size": 0.3}
    config = build_config(
        method,
        grid_size=grid_size,
        direction_count=direction_count,
        mapping_strategy=MappingStrategy.ORDER,
        labels_per_class=1,
        **schedule,
    )
    report = FrameRunner(config, BiasedModel(), Task(["dark", "light"], samples, samples)).run()
    assert (report.accuracy_without_program, report.accuracy_with_program) == (0.5, 1)


def test_fitted_mapping_and_readout_use_low_probability_labels():
    rng = np.random.default_rng(0)
    true_labels = np.arange(600) % 3
    logits = rng.normal(0, 0.3, (600, 60))
    logits[:, :12] += 4
    logits[np.arange(600), 30 + true_labels] += 2
    scores = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).astype(np.float32)
    scores[::50] = np.nan
    train_split = scores[:300], true_labels[:300]
    test_scores, test_labels = scores[300:], true_labels[300:]
    mean_score_mapping = LabelMapping.from_mean_scores(*train_split, 3, 2)
    assert mean_score_mapping.compute_accuracy(test_scores, test_labels) < 0.5
    assert fit_mapping(*train_split, 3, 2).compute_accuracy(test_scores, test_labels) > 0.95
    readout_scores = fit_readout(*train_split, 3, top_k=60).compute_class_scores(test_scores)
    assert 0.95 < compute_balanced_accuracy(readout_scores, test_labels) < 0.99


@pytest.mark.parametrize(
    ("interval", "expected_order"), [(0, "0001111"), (1, "0120101"), (2, "0012200")]
)
def test_rotation_follows_the_interval_and_skips_removed_accounts(interval, expected_order):
    rotation, selected_accounts = AccountRotation(3, interval), []
    for index in range(7):
        selected_accounts.append(rotation.select_account())
        if index == 2:
            rotation.remove_account(selected_accounts[-1])
    assert "".join(map(str, selected_accounts)) == expected_order


@pytest.mark.parametrize("bit_depth", [1, 3, 5])
def test_bit_depth_reduction_removes_the_matching_noise(bit_depth):
    rng = np.random.default_rng(0)
    original = rng.integers(0, 256, (64, 64, 3)).astype(float)
    perturbation = QueryPerturbation(bit_depth=bit_depth)
    noisy = np.rint(perturbation.perturb_image(original, rng)).clip(0, 255)
    assert (noisy - original).std() > 60 / 2**bit_depth
    assert torch.equal(
        *reduce_bit_depth(torch.tensor(np.stack([original, noisy])) / 255, bit_depth)
    )


def test_noise_search_converges_just_above_the_detection_threshold():
    assert 9 < find_min_noise_rms(lambda noise_rms: noise_rms > 9) < 10.6
