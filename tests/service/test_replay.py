"""`probewall replay` and `probewall calibrate`."""

import json
from collections import Counter
from contextlib import closing
from datetime import datetime
from itertools import islice

import numpy as np
import pytest
from typer.testing import CliRunner

from defense.calibration import compute_min_sample_size, fit_threshold
from service.cli import app
from service.db.database import Database
from service.demo.benign_traffic import generate_video_frames
from service.enforcement.detector_registry import load_calibrated_profiles
from service.errors import SetupError
from service.offline.replay.traffic import read_traffic
from service.settings import Settings
from tests.support.images import encode_image, encode_npy, generate_distinct_images, generate_probes
from tests.support.service_client import MODEL


@pytest.fixture(scope="module")
def traffic_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("traffic")
    for name, suffix, files in (
        ("photos", "png", map(encode_image, generate_distinct_images(12))),
        ("camera", "jpg", islice(generate_video_frames(np.random.default_rng(0)), 14)),
        ("prober", "npy", map(encode_npy, generate_probes(30))),
    ):
        (directory / name).mkdir()
        for index, data in enumerate(files, 1):
            (directory / name / f"{index}.{suffix}").write_bytes(data)
    (directory / "photos" / "notes.txt").write_text("not an image")
    return directory


@pytest.fixture
def invoke_cli(tmp_path):
    def invoke_command(*arguments):
        variables = {"PROBEWALL_DATA_DIR": str(tmp_path), "PROBEWALL_MODEL": MODEL}
        result = CliRunner().invoke(
            app, [*map(str, arguments)], env=variables, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke_command


def parse_outcomes(text):
    return {(row["profile"], row["account"]): row for row in json.loads(text)}


def test_replay_reports_the_outcome_and_reason_for_each_profile(invoke_cli, traffic_directory):
    results = parse_outcomes(invoke_cli("replay", traffic_directory, "--json"))
    assert {key: row["outcome"] for key, row in results.items()} == {
        ("balanced", "photos"): "served",
        ("balanced", "camera"): "watched",
        ("balanced", "prober"): "banned",
        ("strict", "photos"): "served",
        ("strict", "camera"): "banned",
        ("strict", "prober"): "banned",
    }
    camera = results["strict", "camera"]
    assert (camera["at_query"], camera["queries"], camera["path"][-6:]) == (9, 14, "/9.jpg")
    assert "Probing detected" in invoke_cli("replay", traffic_directory)
    assert invoke_cli("bans", "list") == "No bans found.\n"


def test_replay_uses_the_timestamps_of_a_log_with_bom_and_crlf(
    invoke_cli, traffic_directory, tmp_path
):
    lines = [
        json.dumps(
            {
                "account": account,
                "time": time,
                "path": str(traffic_directory / "prober" / f"{index}.npy"),
            }
        )
        for index in range(12, 0, -1)
        for account, time in ((7, 1_700_000_000 + index), ("slow", f"2027-01-{index:02}T10:00:00"))
    ]
    (log := tmp_path / "log.jsonl").write_text("\r\n".join([*lines, "", ""]), "utf-8-sig")
    results = parse_outcomes(invoke_cli("replay", log, "--json"))
    assert [results["balanced", name]["outcome"] for name in ("7", "slow")] == ["banned", "watched"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"account": "a", "time": 20270104, "path": "x"}', "line 2: time: .* may be a date"),
        ("{", "line 2: Invalid JSON"),
        ('{"account": "a", "time": "noon", "path": "x"}', "line 2: time"),
        ('{"account": "a", "time": 1, "path": "x.png"}', "line 2: file .* not found"),
    ],
)
def test_invalid_log_entry_is_reported_with_its_line_number(invoke_cli, tmp_path, line, message):
    (tmp_path / "log.jsonl").write_text(f"\n{line}")
    with pytest.raises(SetupError, match=message):
        invoke_cli("replay", tmp_path / "log.jsonl")


def test_calibration_allows_benign_video_and_still_bans_the_attacker(
    invoke_cli, traffic_directory, tmp_path
):
    def read_strict_profile():
        with closing(Database(Settings(data_dir=tmp_path))) as database:
            return load_calibrated_profiles(database)["strict"]

    output = invoke_cli("calibrate", traffic_directory, "--dry-run")
    assert "too small for a rate of 0.1% of accounts, which requires 2,995" in output
    assert "Still banned: 'prober'" in output
    assert read_strict_profile().near_duplicate_threshold == 8
    invoke_cli("calibrate", traffic_directory)
    assert (
        read_strict_profile().ban_threshold,
        read_strict_profile().near_duplicate_threshold > 13,
    ) == (4.5, True)
    results = parse_outcomes(invoke_cli("replay", traffic_directory, "--json"))
    assert results["strict", "camera"]["outcome"] != "banned"
    assert results["strict", "prober"]["outcome"] == "banned"


def test_fitted_threshold_meets_the_false_positive_rate_on_new_accounts():
    rng = np.random.default_rng(0)
    maxima = dict(enumerate(rng.exponential(1.5, 5 * compute_min_sample_size(0.01))))
    threshold = fit_threshold(maxima, 4.5, 0.01).threshold
    assert 0.0003 < (rng.exponential(1.5, 100_000) >= threshold).mean() < 0.01


def test_linked_directories_and_nested_logs_are_read(traffic_directory, tmp_path):
    (tmp_path / "linked").symlink_to(traffic_directory / "camera")
    (nested := tmp_path / "logs" / "january").mkdir(parents=True)
    (nested / "cycle").symlink_to(tmp_path)
    line = {"account": "logged", "time": 1, "path": str(traffic_directory / "photos" / "1.png")}
    (nested / "day.jsonl").write_text(json.dumps(line), "utf-16")
    assert Counter(query.account for query in read_traffic(tmp_path)) == {"linked": 14, "logged": 1}


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("20270104", "2027-01-04T00:00:00Z"),
        ("20270104T103000Z", "2027-01-04T10:30:00Z"),
        ("20270104103000", "2027-01-04T10:30:00Z"),
        ("1799058600", "2027-01-04T10:30:00Z"),
        ("2001010100", "2033-05-29T20:08:20Z"),
    ],
)
def test_compact_dates_are_not_parsed_as_unix_timestamps(tmp_path, time, expected):
    (log := tmp_path / "log.jsonl").write_text(
        json.dumps({"account": "a", "time": time, "path": "log.jsonl"})
    )
    assert read_traffic(log)[0].time == datetime.fromisoformat(expected).timestamp()
