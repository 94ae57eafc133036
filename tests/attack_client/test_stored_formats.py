"""Compatibility with the files in released/, which the released version wrote."""

import json
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from attack_client.attack_config import AttackConfig, Method, build_config
from attack_client.checkpoint import load_checkpoint, read_checkpoint_method, save_checkpoint
from attack_client.errors import AttackError
from attack_client.program import Frame
from attack_client.query_encoding import QueryFormat
from attack_client.report import QueryCounts
from attack_client.results import load_result, write_results
from attack_client.tasks import Samples, Task

RELEASED_DIRECTORY = Path(__file__).parent / "released"
SAMPLES = Samples((np.arange(768) % 251).astype(np.uint8).reshape(16, 4, 4, 3), np.arange(16) % 2)
TASK = Task(["a", "b"], SAMPLES, SAMPLES)
CONFIGS = {
    "antithetic": build_config(
        Method.ANTITHETIC,
        query_format=QueryFormat.PNG,
        top_k=12,
        image_size=4,
        grid_size=3,
        labels_per_class=2,
        remap_interval=5,
        direction_count=6,
        probe_rms=7.0,
        batch_size=8,
        step_size=0.25,
        rotation_interval=9,
        decoys_per_probe=10,
        pair_distinct_images=True,
        max_shift=1,
        max_brightness_change=0.125,
        noise_rms=1.5,
        bit_depth=7,
        train_size=16,
        test_size=17,
        evaluation_count=2,
        seed=13,
    ),
    "paper": build_config(
        Method.PAPER,
        image_size=4,
        labels_per_class=2,
        direction_count=3,
        batch_size=8,
        search_noise=True,
    ),
}


def load_released_checkpoint(method):
    return load_checkpoint(RELEASED_DIRECTORY / method, CONFIGS[method], TASK)


def read_arrays(directory):
    with np.load(directory / "checkpoint.npz") as arrays:
        return dict(arrays) | {"about": json.loads(str(arrays["about"]))}


@pytest.mark.parametrize("method", CONFIGS)
def test_released_checkpoint_round_trips_without_loss(method, tmp_path):
    save_checkpoint(tmp_path, CONFIGS[method], TASK, *load_released_checkpoint(method))
    expected = read_arrays(RELEASED_DIRECTORY / method)
    expected["about"]["report"]["programs"] = 1
    np.testing.assert_equal(read_arrays(tmp_path), expected)
    assert read_checkpoint_method(RELEASED_DIRECTORY / method) == method


def test_released_checkpoint_keys_map_to_the_correct_fields():
    state, report = load_released_checkpoint("antithetic")
    arrays = read_arrays(RELEASED_DIRECTORY / "antithetic")
    np.testing.assert_array_equal(state.weights, arrays["weights"])
    np.testing.assert_array_equal(state.first_moment, arrays["momentum"])
    np.testing.assert_array_equal(state.second_moment, arrays["power"])
    assert (state.recent_scores.shape, state.recent_labels.shape) == ((64, 12), (64,))
    assert state.step_count == report.step_count == 6
    assert report.counts == QueryCounts(
        queries=656, detections=2, refused=3, rounded=5, answers_per_account=[7, 11, 656]
    )


@pytest.mark.parametrize("method", CONFIGS)
def test_report_json_has_the_released_keys_and_values(method, tmp_path):
    _, report = load_released_checkpoint(method)
    write_results(tmp_path, report, load_result(RELEASED_DIRECTORY / method))
    expected = json.loads((RELEASED_DIRECTORY / method / "report.json").read_text())
    assert json.loads((tmp_path / "report.json").read_text()) == expected | {"programs": 1}


def test_released_program_matches_its_checkpoint():
    state, _ = load_released_checkpoint("paper")
    saved = load_result(RELEASED_DIRECTORY / "paper")
    assert (saved.classes, saved.programs[0].image_size) == (TASK.classes, 4)
    np.testing.assert_array_equal(saved.decoder.source_labels, state.mapping.source_labels)
    expected = Frame((8, 8), 4).render_program(state.best_weights)
    np.testing.assert_allclose(saved.programs[0].pixels, expected, atol=1e-6)


def test_checkpoint_rejects_a_change_to_any_field_that_affects_training():
    for name in {field.name for field in fields(AttackConfig)} - {"epochs", "program_count"}:
        config = replace(CONFIGS["paper"], **{name: "changed"})
        with pytest.raises(AttackError, match="requested changed"):
            load_checkpoint(RELEASED_DIRECTORY / "paper", config, TASK)
