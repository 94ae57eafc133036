"""Counting, caching and tabulating trials, on a small linear model."""

from collections import Counter
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from attack_client.attack_config import AttackConfig
from attack_client.evasion.registry import ATTACKS
from attack_client.mapping import LabelMapping
from attack_client.program import Frame
from attack_client.reprogrammed_model import ReprogrammedModel
from attack_client.tasks import Samples
from benchmarks.outcomes import runner
from benchmarks.outcomes.__main__ import HELD_OUT_MODEL, main
from benchmarks.outcomes.dataset import Dataset, Split
from benchmarks.outcomes.defenses import Defense, DefenseKind, list_defenses
from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.in_process_service import InProcessService, SimulatedClock
from benchmarks.outcomes.programs import TrainedProgram
from benchmarks.outcomes.results import Results, create_count_metric
from benchmarks.outcomes.rows import reprogramming
from benchmarks.outcomes.rows.benign_streams import send_benign_stream
from benchmarks.outcomes.rows.evasion import ATTACKS_BY_SPLIT
from benchmarks.outcomes.scale import LARGE_SCALE, Scale
from benchmarks.outcomes.served_model import ServedModel
from benchmarks.outcomes.tables import build_tables, format_run_name
from defense import Verdict
from service.images.preprocessing import Preprocessing
from service.inference.classifier import Classifier
from service.inference.models.metadata import ModelMetadata
from tests.support.images import generate_distinct_images, generate_probes

LABEL_COUNT = 10


@pytest.fixture
def classifier():
    """Its logits are the red values of the ten pixels to the right of the center."""
    preprocessing = Preprocessing(224, 224, 0.875, "center", "bicubic", (0,) * 3, (1,) * 3)
    metadata = ModelMetadata("linear", list(map(str, range(LABEL_COUNT))), preprocessing)
    engine = SimpleNamespace(
        compute_outputs=lambda image, _: image[112, 112 : 112 + LABEL_COUNT, 0] / np.float32(50)
    )
    return Classifier(metadata, engine)


@pytest.fixture
def environment(tmp_path):
    return Environment(Dataset(Split.HELD_OUT, tmp_path), "linear.v1", Scale(), tmp_path)


def create_scripted_service(classifier, verdicts):
    verdicts = iter(verdicts)
    detector = SimpleNamespace(check=lambda account, image: next(verdicts))
    return InProcessService(ServedModel(classifier), detector, SimulatedClock())


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        (Verdict("watch"), Counter(exact_responses=4)),
        (Verdict("watch", round_scores=True), Counter(exact_responses=3)),
        (Verdict("refuse"), Counter(exact_responses=3, blocked_streams=1)),
        (Verdict("ban"), Counter(exact_responses=1, blocked_streams=1, banned_streams=1)),
    ],
)
def test_benign_stream_counts(classifier, verdict, expected):
    service = create_scripted_service(classifier, [Verdict(), verdict, Verdict(), Verdict()])
    counts = send_benign_stream(service, list(generate_distinct_images(4)))
    assert counts == expected + Counter(streams=1, queries=4)


@pytest.mark.parametrize(("account_count", "expected_correct"), [(1, 2), (20, 5)])
def test_program_keeps_only_its_answered_queries(
    environment, classifier, monkeypatch, account_count, expected_correct
):
    """The second of six queries is refused, and the fourth causes a ban."""
    labels, images = np.arange(6), np.zeros((6, 112, 112, 3), np.uint8)
    images[labels, 56, 56 + labels, 0] = 255
    frame = Frame((224, 224), 112)
    program = frame.build_program(np.zeros(frame.shape, np.float32))
    stolen_model = ReprogrammedModel([program], LabelMapping(labels[:, None]), list("012345"))
    trained = TrainedProgram({1: stolen_model}, {1: 0.5}, Samples(images, labels))
    monkeypatch.setattr(reprogramming, "load_trained_program", lambda *_: trained)
    verdicts = map(Verdict, ["allow", "refuse", "allow", "ban", "allow", "allow", "allow"])
    service = create_scripted_service(classifier, verdicts)
    trial = reprogramming.ProgramUseTrial("identity", AttackConfig(), 1, account_count)

    counts = trial.prepare_measurement(environment, service.model)(lambda: service)

    assert (counts["correct"], counts["correct_without_program"]) == (expected_correct, 3)
    assert (counts["test_images"], counts["bans"]) == (6, 1)


def test_only_defenses_under_test_are_measured_again(environment, classifier, monkeypatch):
    monkeypatch.setattr(runner, "load_classifier", lambda *_: classifier)
    measured_counts = []

    @dataclass(frozen=True)
    class ProbeTrial:
        def prepare_measurement(self, environment, model):
            def measure(create_service):
                measured_counts.append(send_benign_stream(create_service(), generate_probes(8)))
                return measured_counts[-1]

            return measure

    trial, defenses = ProbeTrial(), [Defense(DefenseKind.OFF), Defense(DefenseKind.BALANCED)]
    first, second = (runner.run_job(environment, [trial], defenses) for _ in range(2))
    assert first == second
    runner.run_job(replace(environment, model_name="other"), [trial], defenses)
    assert [counts["banned_streams"] for counts in measured_counts] == [0, 1, 1, 0, 1]


def test_disabled_signal_changes_the_detector(environment, classifier):
    complete, ablated = (
        list_defenses(1, names)[-1].create_detector(
            environment, ServedModel(classifier), SimulatedClock()
        )
        for names in ([], ["bisection"])
    )
    assert complete.version != ablated.version


def test_cell_shows_the_range_across_secrets():
    results = Results()
    for defense in list_defenses(secret_count=3):
        results.counts["first", defense] = Counter(successes=(2, 9, 4)[defense.secret_index])
        results.counts["second", defense] = Counter(successes=1)
    cells = results.format_cells(["first", "second"], create_count_metric("successes"))
    assert cells == ["3", "3", "3 to 10", "3", "3"]


def test_different_runs_have_different_summary_names(environment):
    run_names = [
        format_run_name(environment),
        format_run_name(environment, ["bisection"]),
        format_run_name(replace(environment, model_name="other")),
        format_run_name(replace(environment, scale=LARGE_SCALE)),
        *(
            format_run_name(replace(environment, dataset=replace(environment.dataset, **changes)))
            for changes in ({"split": Split.DEVELOPMENT}, {"seed": 1})
        ),
    ]
    table_names = [
        build_tables(Results(), [], run_name, is_partial)[-1].name
        for run_name in run_names
        for is_partial in (False, True)
    ]
    assert table_names[0] == "summary_held_out_linear_v1"
    assert len(set(table_names)) == 12


def test_each_evasion_attack_belongs_to_one_split():
    assert sorted(name for names in ATTACKS_BY_SPLIT.values() for name in names) == sorted(ATTACKS)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--split", "development", "--model", HELD_OUT_MODEL],
        ["--only", "unknown"],
        ["--without-signal", "unknown"],
    ],
)
def test_invalid_options_are_rejected(tmp_path, arguments):
    (app := typer.Typer()).command()(main)
    result = CliRunner().invoke(app, ["--data", str(tmp_path), *arguments])
    assert result.exit_code == 2
    assert arguments[-1] in result.output
