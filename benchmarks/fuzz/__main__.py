"""python -m benchmarks.fuzz"""

import re
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import psutil
import typer

from benchmarks.fuzz.inputs import FuzzInput, generate_mutations, generate_worst_cases
from benchmarks.result_file import RESULTS_DIRECTORY, ResultsOption, Table, save_tables
from service.settings import MIB, Settings
from tests.support.service_client import ServiceClient, run_service

_MAX_SECONDS = 10
_SAMPLING_INTERVAL_SECONDS = 0.01
_RANKING_LENGTH = 10


class _Measurement(NamedTuple):
    input_name: str
    status: int
    code: str
    seconds: float
    memory_mb: int
    """The sum, over the server and its decoders, of peak RSS minus RSS before the request."""


def main(
    mutations: Annotated[
        int, typer.Option(min=0, max=1_000_000, help="Number of mutated inputs.")
    ] = 5000,
    seed: int = 0,
    results_directory: ResultsOption = RESULTS_DIRECTORY,
) -> None:
    """Exit with status 1 if an input gets a 5xx, or exceeds 10 seconds or the memory budget."""
    mutated_inputs = islice(generate_mutations(np.random.default_rng(seed)), mutations)
    with tempfile.TemporaryDirectory() as directory:
        (data_directory := Path(directory, "data")).mkdir()
        with run_service(data_directory, log_level="error") as service:
            # The detector would ban an account that sends mutations of one image.
            api_key = service.create_account(mode="off")[1]
            measurements = [
                _measure_request(service, api_key, fuzz_input)
                for fuzz_input in chain(generate_worst_cases(), mutated_inputs)
            ]
    budget_mb = Settings().memory_budget_bytes // MIB
    failures = [
        m
        for m in measurements
        if m.status >= 500 or m.seconds > _MAX_SECONDS or m.memory_mb > budget_mb
    ]
    save_tables(results_directory, "fuzz", _build_tables(measurements, failures, budget_mb))
    raise typer.Exit(bool(failures))


def _measure_request(service: ServiceClient, api_key: str, fuzz_input: FuzzInput) -> _Measurement:
    server = psutil.Process(service.process.pid)
    initial_rss: dict[int, int] = {}
    peak_rss: dict[int, int] = {}
    is_done = threading.Event()
    for process in (server, *server.children()):
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # Resets VmHWM, the peak RSS.
        initial_rss[process.pid] = process.memory_info().rss

    def read_peak_rss() -> None:
        for process in (server, *server.children()):
            with suppress(OSError):  # The process has exited.
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = re.search(r"VmHWM:\s*(\d+)", status)  # A zombie process has no VmHWM.
                # Between fork and exec, a child reports the server's memory.
                if peak and (process is server or "decoder_process" in " ".join(process.cmdline())):
                    peak_rss[process.pid] = int(peak[1]) * 1024

    def sample_peak_rss() -> None:
        """Poll during the request, because a terminated decoder's peak cannot be read later."""
        while not is_done.wait(_SAMPLING_INTERVAL_SECONDS):
            with suppress(psutil.Error):
                read_peak_rss()

    (sampler := threading.Thread(target=sample_peak_rss)).start()
    start_time = time.perf_counter()
    try:
        response = service.classify(
            api_key, fuzz_input.body, fuzz_input.path, headers=fuzz_input.headers
        )
    finally:
        seconds = time.perf_counter() - start_time
        is_done.set()
        sampler.join()
    read_peak_rss()
    added_bytes = sum(max(0, peak - initial_rss.get(pid, 0)) for pid, peak in peak_rss.items())
    measurement = _Measurement(
        fuzz_input.name,
        response.status_code,
        response.json().get("code", "served"),
        round(seconds, 2),
        added_bytes // MIB,
    )
    if seconds > 1 or not fuzz_input.name.startswith("mutated"):
        print(*measurement, sep="\t", flush=True)
    return measurement


def _build_tables(
    measurements: Sequence[_Measurement], failures: Sequence[_Measurement], budget_mb: int
) -> list[Table]:
    slowest = sorted(measurements, key=lambda m: -m.seconds)[:_RANKING_LENGTH]
    largest = sorted(measurements, key=lambda m: -m.memory_mb)[:_RANKING_LENGTH]
    summary = Table(
        "summary", ("Inputs", "Failures", "Slowest, s", "Peak added memory, MB", "Budget, MB")
    )
    summary.add_row(
        len(measurements),
        len(failures),
        f"{slowest[0].seconds:.2f}",
        largest[0].memory_mb,
        budget_mb,
    )
    outcomes = Table("outcomes", ("Code", "Inputs"))
    for code, count in Counter(m.code for m in measurements).most_common():
        outcomes.add_row(code, count)
    return [
        summary,
        outcomes,
        _build_input_table("slowest", slowest),
        _build_input_table("largest", largest),
        _build_input_table("failures", failures),
    ]


def _build_input_table(name: str, measurements: Iterable[_Measurement]) -> Table:
    table = Table(name, ("Input", "Status", "Code", "Seconds", "Added memory, MB"))
    for m in measurements:
        table.add_row(m.input_name, m.status, m.code, f"{m.seconds:.2f}", m.memory_mb)
    return table


if __name__ == "__main__":
    typer.run(main)
