"""The effect of each serving layer on black-box reprogramming, and on its detection."""

from dataclasses import replace
from itertools import product

import httpx

from attack_client.attack_config import MappingStrategy, Method, build_config
from benchmarks.attack.harness import ACCURACY_COLUMNS, MOBILENET, Harness, format_accuracies
from benchmarks.result_file import Table
from defense.hardening.layers import LAYER_SPECS

_UNDEFENDED_QUERIES = 4225
_BENIGN_PATTERNS = ("photos/*/*", "honest/cctv/*")
_QUERIES_PER_BENIGN_ACCOUNT = 60


def measure_layers(harness: Harness) -> Table:
    """Attack each layer with the defense off, then from five accounts with `balanced` on."""
    benign_query_count = len(_BENIGN_PATTERNS) * _QUERIES_PER_BENIGN_ACCOUNT
    table = Table(
        "reprogramming",
        (
            "Layer",
            *ACCURACY_COLUMNS,
            "Paper's attack: responses/bans",
            "Antithetic: responses/bans",
            f"False positives, of {benign_query_count}",
        ),
    )
    common = {"image_size": 112, "seed": harness.seed}
    for layer in ("", *LAYER_SPECS):
        settings = {"layers": layer, "quilting_dir": harness.dataset_directory / "objects"}
        with harness.start_server(MOBILENET, mode="off", **settings) as url:
            config = build_config(
                Method.ANTITHETIC, mapping_strategy=MappingStrategy.SCORE, test_size=500, **common
            )
            report = harness.run_attack(url, config, "mnist", _UNDEFENDED_QUERIES).report
        # Each server generates a new secret, so the counts vary slightly between layers.
        with harness.start_server(MOBILENET, **settings) as url:
            detection_cells = []
            for method in (Method.PAPER, Method.ANTITHETIC):
                config = build_config(
                    method, mapping_strategy=MappingStrategy.ORDER, test_size=10, **common
                )
                counts = harness.run_attack(
                    url, config, "mnist", 1000, max_accounts=5
                ).report.counts
                detection_cells.append(f"{sum(counts.answers_per_account)}/{counts.detections}")
            rejected_count = _count_benign_rejections(harness, url)
        table.add_row(layer or "none", *format_accuracies(report), *detection_cells, rejected_count)
    return table


def measure_masking_noise(harness: Harness) -> Table:
    """Attack `bit-depth` from 20 accounts, with and without noise that the layer removes."""
    table = Table("masking_noise", ("Bits", "Masking noise", "Responses", "Rounded", "Bans"))
    base_config = build_config(
        Method.ANTITHETIC, mapping_strategy=MappingStrategy.ORDER, test_size=10, seed=harness.seed
    )
    for bit_depth, has_noise in product((4, 3, 2, 1), (False, True)):
        config = replace(base_config, bit_depth=bit_depth if has_noise else 0)
        with harness.start_server(MOBILENET, layers=f"bit-depth:{bit_depth}") as url:
            counts = harness.run_attack(url, config, "mnist", 2000, max_accounts=20).report.counts
        table.add_row(
            bit_depth,
            "yes" if has_noise else "no",
            sum(counts.answers_per_account),
            counts.rounded,
            counts.detections,
        )
    return table


def _count_benign_rejections(harness: Harness, url: str) -> int:
    rejected_count = 0
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        for pattern in _BENIGN_PATTERNS:
            api_key = client.post("/v1/accounts", json={"name": "benign"}).json()["api_key"]
            headers = {"Authorization": f"Bearer {api_key}"}
            paths = sorted(harness.dataset_directory.glob(pattern))
            for path in paths[:_QUERIES_PER_BENIGN_ACCOUNT]:
                response = client.post("/v1/classify", content=path.read_bytes(), headers=headers)
                rejected_count += response.status_code != 200
    return rejected_count
