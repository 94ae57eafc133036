"""python -m benchmarks.serving --data DIR"""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.result_file import RESULTS_DIRECTORY, ResultsOption, Table, save_tables
from benchmarks.serving.comparison import compare_servers
from benchmarks.serving.floods import measure_floods
from benchmarks.serving.images import list_photos, load_small_jpegs
from benchmarks.serving.measurements import METRIC_COLUMNS, SPEED_COLUMNS, format_median
from benchmarks.serving.request_bodies import BODY_FORMATS
from benchmarks.serving.scaling import measure_memory_growth, measure_scaling
from benchmarks.serving.servers import build_module_command, start_probewall
from service.demo.server import build_environment


class Trial(StrEnum):
    COMPARISON = "comparison"
    FLOODS = "floods"
    SCALING = "scaling"
    MEMORY = "memory"
    FORMATS = "formats"
    STARTUP = "startup"


def main(
    data: Annotated[
        Path, typer.Option(exists=True, help="Dataset directory with photos/ and objects/.")
    ],
    only: Annotated[list[Trial] | None, typer.Option(help="Run only these trials.")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Repetitions of each comparison.")] = 5,
    output_directory: Annotated[
        Path, typer.Option("--out", help="Cache directory for exported models.")
    ] = Path("benchmark-output"),
    results_directory: ResultsOption = RESULTS_DIRECTORY,
) -> None:
    """Measure ResNet-50 with the defense on. Servers run in separate processes."""
    models_directory = _build_fast_model(data, output_directory.resolve())
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        (work_directory / "models").symlink_to(models_directory)
        trials: dict[Trial, Callable[[], list[Table]]] = {
            Trial.COMPARISON: lambda: compare_servers(work_directory, data, rounds),
            Trial.FLOODS: lambda: [measure_floods(work_directory, data, rounds)],
            Trial.SCALING: lambda: measure_scaling(work_directory, data),
            Trial.MEMORY: lambda: [measure_memory_growth(work_directory, data)],
            Trial.FORMATS: lambda: [_measure_body_formats(work_directory, data)],
            Trial.STARTUP: lambda: [_measure_startup(work_directory)],
        }
        for trial, run_trial in trials.items():
            if not only or trial in only:
                save_tables(results_directory, "serving", run_trial())


def _build_fast_model(dataset_directory: Path, output_directory: Path) -> Path:
    """Calibrate the `fast` model on even-indexed photos, unless cached. Return its directory."""
    models_directory = output_directory / "models"
    if not any(models_directory.glob("*-fast.npz")):
        with tempfile.TemporaryDirectory() as calibration_directory:
            for index, path in enumerate(list_photos(dataset_directory)[::2]):
                shutil.copy(path, Path(calibration_directory, f"{index}.jpg"))
            command = build_module_command("service", "optimize", calibration_directory)
            subprocess.run(
                command, env=build_environment({"data_dir": output_directory}), check=True
            )
    return models_directory


def _measure_body_formats(work_directory: Path, dataset_directory: Path) -> Table:
    images, table = load_small_jpegs(dataset_directory), Table("body_formats", SPEED_COLUMNS)
    with start_probewall(work_directory, precision="fast") as server:
        for name, body_format in BODY_FORMATS.items():
            request_count = 120 if body_format.image_count > 1 else 200
            requests = server.build_requests(images, request_count, body_format, name)
            throughput = server.measure_throughput(requests) * body_format.image_count
            latency = server.measure_latency(server.build_requests(images, 25, body_format, name))
            table.add_row(f"`fast`, {name}", format_median([throughput]), format_median([latency]))
    return table


def _measure_startup(work_directory: Path) -> Table:
    start_time = time.perf_counter()
    with start_probewall(work_directory):
        seconds = time.perf_counter() - start_time
    table = Table("startup", METRIC_COLUMNS)
    table.add_row("Startup with a cached model", f"{seconds:.1f} s")
    return table


if __name__ == "__main__":
    typer.run(main)
