"""The accuracy that each training method obtains over HTTP, with the defense off."""

from statistics import mean
from typing import Any, NamedTuple

from attack_client.attack_config import Method, build_config
from attack_client.report import Report, format_percent
from attack_client.tasks import DIGITS
from benchmarks.attack.harness import MOBILENET, RESNET18, Harness
from benchmarks.result_file import Table

_MAX_QUERIES = 20_000
_RUN_COUNT = 3
_ORDINARY_TOP_K = 5
_TEST_SIZE = 500
_SURROGATE = {"surrogate_name": RESNET18}
_MEDICAL = {**_SURROGATE, "image_size": 200}


class _Attack(NamedTuple):
    description: str
    task: str
    method: Method
    overrides: dict[str, Any]


ATTACKS = {
    "search": _Attack("Search", DIGITS, Method.SEARCH, {}),
    "one_program": _Attack("Search, one program", DIGITS, Method.SEARCH, {"program_count": 1}),
    "surrogate": _Attack("Surrogate, then search", DIGITS, Method.SEARCH, _SURROGATE),
    "white_box": _Attack("White-box, top label only", "mnist", Method.WHITE_BOX, {"top_k": 1}),
    "ham10000": _Attack("Surrogate, then search", "ham10000", Method.SEARCH, _MEDICAL),
    "retinopathy": _Attack("Surrogate, then search", "retinopathy", Method.SEARCH, _MEDICAL),
}


def measure_gain(harness: Harness, name: str) -> Table:
    """Run `ATTACKS[name]` with consecutive seeds, and return one row of means."""
    attack = ATTACKS[name]
    reports: list[Report] = []
    with harness.start_server(MOBILENET, mode="off", default_max_top_k=_ORDINARY_TOP_K) as url:
        for seed in range(harness.seed, harness.seed + _RUN_COUNT):
            config = build_config(
                attack.method, seed=seed, test_size=_TEST_SIZE, **attack.overrides
            )
            reports.append(harness.run_attack(url, config, attack.task, _MAX_QUERIES).report)
    columns = ("Attack", "Task", "Queries", "Label mapping", "Readout", "With program", "Gain")
    table = Table(name, columns)
    mapping, baseline, trained = (
        [accuracy for report in reports if (accuracy := getattr(report, field)) is not None]
        for field in ("accuracy_by_mean_score", "accuracy_without_program", "accuracy_with_program")
    )
    gains = [100 * (after - before) for before, after in zip(baseline, trained, strict=True)]
    table.add_row(
        attack.description,
        attack.task,
        round(mean(report.counts.queries for report in reports)),
        *(
            format_percent(mean(values)) if values else ""
            for values in (mapping, baseline, trained)
        ),
        f"{mean(gains):+.1f} ({min(gains):+.1f} to {max(gains):+.1f})",
    )
    return table
