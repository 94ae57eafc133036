"""Runs `probewall audit-model` and `probewall certify`, and parses their output."""

import json
import re
import tempfile
import time
from pathlib import Path
from typing import Any

from attack_client.report import format_percent
from benchmarks.attack.harness import RESNET18, Harness
from benchmarks.hardening.models import (
    EPSILON,
    STANDARD_TRAINING,
    TRAINING_OPTIONS,
    prepare_mnist_split,
    train_mnist_model,
)
from benchmarks.result_file import Table

_AUDIT_COLUMNS = ("Layer", "Clean", "FGSM", "PGD", "C&W", "Adaptive", "Added ms", "Warning")


def audit_resnet(harness: Harness) -> Table:
    """Audit ResNet-18 behind each layer, on 40 photos at an epsilon of 4/255."""
    table, dataset_directory = Table("photos", _AUDIT_COLUMNS), harness.dataset_directory
    arguments = (dataset_directory / "photos", "--images", 40, "--steps", 20, "--draws", 4)
    settings = {"model": RESNET18, "quilting_dir": dataset_directory / "objects"}
    for result in _run_audit(harness, *arguments, **settings):
        table.add_row(*_format_audit_result(result))
    return table


def audit_mnist_models(harness: Harness) -> Table:
    """Audit a network for each training method, and the standard one behind each layer."""
    table = Table("digits", ("Training", *_AUDIT_COLUMNS))
    mnist_directory = prepare_mnist_split(harness)
    arguments = (mnist_directory, "--images", 500, "--epsilon", EPSILON)
    for method in TRAINING_OPTIONS:
        layer_options = () if method == STANDARD_TRAINING else ("--layers", "")
        model_path = train_mnist_model(harness, method)
        settings = {"model": model_path, "quilting_dir": mnist_directory / "train"}
        for result in _run_audit(harness, *arguments, *layer_options, **settings):
            table.add_row(method, *_format_audit_result(result))
    return table


def certify_mnist_model(harness: Harness) -> Table:
    """Train and certify a two-layer network, with the defaults of `probewall certify`."""
    start_time = time.perf_counter()
    with tempfile.TemporaryDirectory() as directory:
        options = ("--out", Path(directory, "certified.pt2"), "--seed", harness.seed)
        output = harness.run_command("certify", prepare_mnist_split(harness), *options)
    table = Table("certificate", ("Clean error", "PGD error", "Certified bound", "Seconds"))
    table.add_row(*re.findall(r"\d+\.\d%", output), round(time.perf_counter() - start_time))
    return table


def _run_audit(harness: Harness, *arguments: object, **settings: object) -> list[dict[str, Any]]:
    options = ("--json", "--seed", harness.seed)
    output = harness.run_command("audit-model", *arguments, *options, **settings)
    return list(map(json.loads, output.splitlines()))


def _format_audit_result(result: dict[str, Any]) -> list[str]:
    accuracies = (result["clean"], *result["naive"].values(), result["adaptive"])
    return [
        result["layers"] or "none",
        *map(format_percent, accuracies),
        f"{result['added_ms']:.1f}",
        "yes" if result["warnings"] else "no",
    ]
