"""Throughput and memory with longer histories and more accounts.

These trials use `fast` precision, where the detector takes the largest fraction of the time.
"""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import uvloop
from numpy.typing import NDArray

from benchmarks.result_file import Table
from benchmarks.serving.images import generate_history_images, load_small_jpegs
from benchmarks.serving.load_generator import build_request, send_requests
from benchmarks.serving.measurements import (
    METRIC_COLUMNS,
    format_median,
    format_ratio,
    run_interleaved,
)
from benchmarks.serving.request_bodies import encode_npy
from benchmarks.serving.servers import (
    Server,
    build_gateway_headers,
    format_account_name,
    start_probewall,
    start_server_process,
)
from service.settings import MIB

_ROUNDS, _REQUESTS_PER_ROUND = 4, 250
"""Their product must not exceed the photo count, or new accounts without history would be timed."""
_HISTORY_BUDGET_MB = 64
_IN_PROCESS, _REDIS = "in process", "Redis"


class _Workload(NamedTuple):
    account_count: int
    history_length: int

    def format_label(self, store: str = _IN_PROCESS) -> str:
        return f"{self.account_count:,} x {self.history_length:,}, {store}"


_NO_HISTORY = _Workload(1, 0)
_DEFAULT_HISTORY = _Workload(1, 1000)
_LONG_HISTORY = _Workload(1, 10_000)
_FEW_ACCOUNTS = _Workload(100, 10)
_MANY_ACCOUNTS = _Workload(1000, 10)


def measure_scaling(work_directory: Path, dataset_directory: Path) -> list[Table]:
    """Return the tables `scaling_ratios` and `scaling_throughput`."""
    images, runs = load_small_jpegs(dataset_directory), {}
    with ExitStack() as stack:
        redis_command = ["redis-server", "--bind", "127.0.0.1", "--save", "", "--port"]
        redis_port, _ = stack.enter_context(
            start_server_process(work_directory, lambda port: [*redis_command, str(port)])
        )
        redis_settings = {"redis_url": f"redis://127.0.0.1:{redis_port}"}
        long_history_settings = {"history_queries": _LONG_HISTORY.history_length}
        for store, settings, workloads in (
            (_IN_PROCESS, {}, (_NO_HISTORY, _DEFAULT_HISTORY, _FEW_ACCOUNTS)),
            (_IN_PROCESS, long_history_settings, (_LONG_HISTORY, _MANY_ACCOUNTS)),
            (_REDIS, redis_settings, (_NO_HISTORY, _DEFAULT_HISTORY, _MANY_ACCOUNTS)),
        ):
            server = replace(
                stack.enter_context(start_probewall(work_directory, precision="fast", **settings)),
                get_auth_headers=build_gateway_headers,
            )
            for workload in workloads:
                group = workload.format_label(store)
                accounts = [
                    format_account_name(group, len(images), 0, index)
                    for index in range(workload.account_count)
                ]
                history_images = generate_history_images(dataset_directory)
                _populate_histories(server, accounts * workload.history_length, history_images)
                runs[group] = partial(_measure_throughput, server, images, group, len(accounts))
        throughputs = run_interleaved(runs, _ROUNDS)

    throughput_table = Table("scaling_throughput", ("Accounts x history length", "Images/s"))
    for group, values in throughputs.items():
        throughput_table.add_row(group, format_median(values))
    ratio_table = Table("scaling_ratios", METRIC_COLUMNS)
    for dimension, scaled, baseline in (
        ("history", _LONG_HISTORY, _DEFAULT_HISTORY),
        ("accounts", _MANY_ACCOUNTS, _FEW_ACCOUNTS),
    ):
        ratio = format_ratio(
            throughputs[scaled.format_label()], throughputs[baseline.format_label()], "{:.1%}"
        )
        ratio_table.add_row(f"`fast` throughput with 10x the {dimension}", ratio)
    return [ratio_table, throughput_table]


def measure_memory_growth(work_directory: Path, dataset_directory: Path) -> Table:
    """Measure RSS growth under queries that would need over twice the history budget."""
    with start_probewall(
        work_directory, precision="fast", history_memory_mb=_HISTORY_BUDGET_MB
    ) as server:
        images, process = generate_history_images(dataset_directory), psutil.Process(server.pid)
        _populate_histories(server, ["memory"] * 64, images)
        initial_rss = process.memory_info().rss
        _populate_histories(server, [f"memory {index // 19}" for index in range(19_000)], images)
        growth_mb = (process.memory_info().rss - initial_rss) / MIB
    table = Table("memory", METRIC_COLUMNS)
    label = f"Memory growth: 19,000 queries, 1,000 accounts, {_HISTORY_BUDGET_MB} MB history budget"
    table.add_row(label, f"{growth_mb:.0f} MB")
    return table


def _measure_throughput(
    server: Server, images: Sequence[bytes], group: str, account_count: int
) -> float:
    requests = server.build_requests(images, _REQUESTS_PER_ROUND, None, group, account_count)
    return server.measure_throughput(requests)


def _populate_histories(
    server: Server, accounts: Sequence[str], images: Iterable[NDArray[np.uint8]]
) -> None:
    """Send one image to `/v1/check` for each item of `accounts`."""
    requests = (
        build_request(encode_npy(image, "/v1/check"), build_gateway_headers(account))
        for account, image in zip(accounts, islice(images, len(accounts)), strict=True)
    )
    for body in uvloop.run(send_requests(server.port, requests, 4)).response_bodies.values():
        if b"ban" in body:
            raise RuntimeError(f"An account was banned while populating its history: {body!r}")
