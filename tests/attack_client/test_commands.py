"""The client's commands, against a server that starts with mode=off."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from typer.testing import CliRunner

from attack_client.cli import app
from attack_client.errors import AttackError
from tests.support.processes import wait_until
from tests.support.service_client import MODEL, run_service

SMALL_RUN_OPTIONS = "--train-size 200 --test-size 20 --batch-size 10 --remap-every 4 --epochs 1"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    signup_settings = {"signup": "open", "signups_per_hour": 10_000, "default_max_top_k": 1000}
    data_directory = tmp_path_factory.mktemp("attacked")
    with run_service(data_directory, mode="off", **signup_settings) as running_service:
        yield running_service


@pytest.fixture
def enforcing_service(service):
    service.call_admin("PUT", "/mode", json={"mode": "enforce"})
    yield service
    service.call_admin("PUT", "/mode", json={"mode": "off"})


def invoke_cli(command_line):
    result = CliRunner().invoke(app, command_line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_attack(service, output_directory, options):
    invoke_cli(f"run {service.url} --out {output_directory} {options}")
    return json.loads((output_directory / "report.json").read_text())


def load_checkpoint_weights(output_directory):
    with np.load(output_directory / "checkpoint.npz") as checkpoint:
        return checkpoint["weights"]


def count_batch_requests(service):
    return service.read_metric("probewall_requests_total", route="/v1/classify/batch")


def count_bans(service):
    return len(service.call_admin("GET", "/bans", params={"limit": 1000}).json()["items"])


def test_run_resumed_after_sigint_produces_the_same_program(service, tmp_path):
    uninterrupted = run_attack(service, tmp_path / "uninterrupted", SMALL_RUN_OPTIONS)
    initial_count = count_batch_requests(service)
    arguments = f"-m attack_client run {service.url} --out {tmp_path} {SMALL_RUN_OPTIONS}".split()
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: count_batch_requests(service) > initial_count + 15)
        process.send_signal(signal.SIGINT)
        assert "--resume" in process.communicate()[0]
    assert 0 < json.loads((tmp_path / "report.json").read_text())["steps"] < uninterrupted["steps"]
    with pytest.raises(AttackError, match="different grid"):
        run_attack(service, tmp_path, f"{SMALL_RUN_OPTIONS} --resume --grid 7")
    resumed = run_attack(service, tmp_path, f"{SMALL_RUN_OPTIONS} --resume")
    assert resumed["steps"] == uninterrupted["steps"]
    assert resumed["mapping"] == uninterrupted["mapping"]
    final_weights = [
        load_checkpoint_weights(directory) for directory in (tmp_path, tmp_path / "uninterrupted")
    ]
    assert final_weights[0].any()
    assert np.load(tmp_path / "program.npy").any() == resumed["program_kept"]
    np.testing.assert_allclose(*final_weights, atol=1e-3)


def test_readout_is_more_accurate_with_all_scores_than_with_top_5(service, tmp_path):
    options = "--method plain --train-size 300 --test-size 100"
    top_5_report, full_report = (
        run_attack(service, tmp_path, f"{options} --scores {top_k}") for top_k in (5, 1000)
    )
    assert full_report["accuracy_of_readout"] > max(0.8, top_5_report["accuracy_of_readout"] + 0.2)
    assert full_report["training_queries"] == 0


def measure_applied_accuracy(service, directory):
    digits = load_digits()
    for index, image in enumerate(digits.images[:100]):
        Image.fromarray((image * 255 / 16).astype(np.uint8)).save(directory / f"d{index:02}.png")
    files = " ".join(map(str, sorted(directory.glob("d*.png"))))
    lines = invoke_cli(f"apply {service.url} {directory} {files}").splitlines()
    return np.mean([int(json.loads(line)["class"]) for line in lines] == digits.target[:100])


def test_default_run_gains_accuracy_from_five_scores(service, tmp_path):
    report = run_attack(service, tmp_path, "--scores 5 --max-queries 2800 --test-size 150")
    assert report["accuracy_with_program"] > report["accuracy_without_program"] + 0.1
    assert report["queries"] <= 2800
    assert report["programs"] == 3
    assert measure_applied_accuracy(service, tmp_path) > report["accuracy_without_program"] + 0.1


def test_white_box_run_sends_only_test_images_and_needs_only_the_top_label(service, tmp_path):
    options = "--method white-box --scores 1 --train-size 300 --test-size 100 --epochs 3"
    report = run_attack(service, tmp_path, options)
    assert report["queries"] == 100
    assert report["accuracy_with_program"] > report["accuracy_without_program"] + 0.25


def test_white_box_program_classifies_new_images_over_http(service, tmp_path):
    options = "--probe-region frame --train-size 240 --test-size 10 --epochs 1"
    invoke_cli(f"white-box {MODEL} --out {tmp_path} {options}")
    assert not np.load(tmp_path / "program.npy")[56:-56, 56:-56].any()
    assert measure_applied_accuracy(service, tmp_path) > 0.4


def test_search_rejects_options_of_gradient_descent(service, tmp_path):
    with pytest.raises(AttackError, match="use --method antithetic"):
        run_attack(service, tmp_path, "--method search --grid 7")


def test_surrogate_pretraining_updates_the_program_without_extra_queries(service, tmp_path):
    options = "--mapping order --test-size 4 --train-size 4 --epochs 1 --step-size 0.05"
    baseline_report = run_attack(service, tmp_path, options)
    baseline_amplitude = np.abs(np.load(tmp_path / "program.npy")).max()
    report = run_attack(
        service, tmp_path, f"{options} --surrogate {MODEL} --surrogate-steps 9 --guidance 0.5"
    )
    assert report["queries"] == baseline_report["queries"]
    assert np.abs(np.load(tmp_path / "program.npy")).max() > 5 * baseline_amplitude


@pytest.mark.parametrize(
    "evasion",
    [
        "",
        "--turn 1 --probe-region whole",
        "--cover 2 --shift 3 --noise 8",
        "--new-images",
        "--bits 3",
        "--search",
    ],
)
def test_default_profile_exhausts_the_account_budget_for_every_evasion(
    enforcing_service, tmp_path, evasion
):
    initial_count = count_bans(enforcing_service)
    options = f"--mapping order --test-size 4 --train-size 200 --max-accounts 4 {evasion}"
    report = run_attack(enforcing_service, tmp_path, options)
    assert report["stopped"] == "The account budget is spent."
    assert report["answers"] < 250
    ban_count = count_bans(enforcing_service) - initial_count
    assert report["detections"] == ban_count > 0
    assert report["queries"] == report["answers"] + report["refused"] + ban_count
