"""The attack client against the `paper_service` profile, trained and calibrated through the CLI."""

import json

import pytest
from PIL import Image

from tests.support.images import PHOTOS, encode_image, generate_distinct_images
from tests.support.service_client import MODEL, run_command, run_service


@pytest.fixture(scope="module")
def paper_service(tmp_path_factory, redis_url):
    data_directory = tmp_path_factory.mktemp("paper")
    image_directory = tmp_path_factory.mktemp("images")
    for index, image in enumerate(generate_distinct_images(240, side=64)):
        class_directory = image_directory / str(index % len(PHOTOS))
        class_directory.mkdir(exist_ok=True)
        (class_directory / f"{index}.png").write_bytes(encode_image(image))
    (image_directory / "README.txt").write_text("not an image")
    settings = {
        "data_dir": data_directory,
        "model": MODEL,
        "profile": "paper",
        "paper_input_size": 16,
    }

    for setup_arguments in (
        ["train-encoder", image_directory, "--epochs", 3],
        ["calibrate", image_directory],
    ):
        serve_result = run_command("service", "serve", "--port", 0, **settings)
        assert serve_result.returncode == 1
        assert "probewall train-encoder DIR" in serve_result.stderr
        assert "probewall calibrate DIR" in serve_result.stderr
        result = run_command("service", *setup_arguments, **settings)
        assert result.returncode == 0, result.stderr

    signup_settings = {"signup": "open", "signups_per_hour": 1000, "default_max_top_k": 1000}
    with run_service(
        data_directory, profile="paper", redis_url=redis_url, **signup_settings
    ) as service:
        yield service


def run_attack(service, output_directory, options):
    common_options = (
        f"--method paper --connections 1 --mapping order --test-size 10 --out {output_directory}"
    )
    arguments = f"{common_options} {options}".split()
    result = run_command("attack_client", "run", service.url, *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads((output_directory / "report.json").read_text())


def test_attack_is_detected_and_keeps_progress_across_bans(paper_service, tmp_path):
    initial_ban_count = len(paper_service.call_admin("GET", "/bans").json()["items"])
    report = run_attack(paper_service, tmp_path, "--max-queries 520 --batch-size 4")
    assert report["queries"] <= 500
    assert report["queries"] == report["answers"] + report["detections"]
    assert (
        report["detections"]
        == len(paper_service.call_admin("GET", "/bans").json()["items"]) - initial_ban_count
    )
    assert report["accounts_used"] == report["detections"] + 1
    assert report["sigma_star"] > 0.6
    assert report["steps"] == 2
    assert report["accuracy_with_program"] is not None
    with Image.open(tmp_path / "program.png") as program:
        assert program.size == (224, 224)


@pytest.mark.parametrize("query_format", ["uint8", "png", "jpeg"])
def test_attack_stops_at_the_account_budget(paper_service, tmp_path, query_format):
    report = run_attack(paper_service, tmp_path, f"--max-accounts 2 --format {query_format}")
    assert (report["accounts_used"], report["detections"]) == (2, 2)
    assert "account budget" in report["stopped"]


def test_attack_stops_when_the_key_file_is_exhausted(paper_service, tmp_path):
    (tmp_path / "keys").write_text(f"pw_unknown\n{paper_service.create_account()[1]}\n")
    report = run_attack(paper_service, tmp_path, f"--keys {tmp_path / 'keys'}")
    assert (report["accounts_used"], report["detections"]) == (1, 1)
    assert "No usable key" in report["stopped"]


def test_closed_signup_is_reported(service, tmp_path):
    result = run_command("attack_client", "run", service.url, "--out", tmp_path)
    assert result.returncode == 1
    assert "Sign-up is closed" in result.stderr
