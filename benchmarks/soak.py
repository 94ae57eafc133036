"""Behavior under sustained overload: python -m benchmarks.soak --data DIR"""

import asyncio
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import typer
import uvloop

from benchmarks.result_file import RESULTS_DIRECTORY, ResultsOption, Table, save_tables
from benchmarks.serving.images import load_small_jpegs
from benchmarks.serving.load_generator import LoadResult, Request, send_requests
from benchmarks.serving.servers import Server, build_gateway_headers, start_probewall
from service.settings import MIB
from tests.support.processes import create_redis_program, run_postgres

_OVERLOAD_FACTOR = 3
_ACCOUNT_COUNT = 50
_CONNECTION_COUNT = 256
"""Twice the server's queue capacity, so that the request rate is independent of its latency."""
_HISTORY_MB = 32
_WARM_UP_MINUTES = 3
"""Histories reach `_HISTORY_MB` within this time. Memory growth after it indicates a leak."""


def main(
    data: Annotated[Path, typer.Option(exists=True, help="Dataset directory with photos/.")],
    minutes: Annotated[int, typer.Option(min=1, max=600, help="Duration of the load.")] = 15,
    results_directory: ResultsOption = RESULTS_DIRECTORY,
) -> None:
    """Load ResNet-50, on Redis and PostgreSQL, at three times its measured capacity."""
    images = load_small_jpegs(data)
    redis_options = ("--maxmemory", f"{_HISTORY_MB}mb", "--maxmemory-policy", "volatile-lru")
    with (
        tempfile.TemporaryDirectory() as directory,
        create_redis_program(None, *redis_options) as redis,
        run_postgres() as postgres,
        start_probewall(
            Path(directory),
            redis_url=redis.url,
            database_url=postgres.url,
            history_memory_mb=_HISTORY_MB,
        ) as server,
    ):
        server = replace(server, get_auth_headers=build_gateway_headers)
        capacity = server.measure_throughput(server.build_requests(images, 300, group="capacity"))
        request_rate = _OVERLOAD_FACTOR * capacity
        request_count = int(60 * minutes * request_rate)
        requests = server.build_requests(images, request_count, account_count=_ACCOUNT_COUNT)
        start_time = time.perf_counter()
        result, rss_mb = uvloop.run(_run_load(server, requests, request_rate, minutes))
    save_tables(results_directory, "soak", _build_tables(capacity, result, start_time, rss_mb))


async def _run_load(
    server: Server, requests: list[Request], request_rate: float, minutes: int
) -> tuple[LoadResult, list[float]]:
    """Return the load's result, and the server's resident memory in MB after each minute."""

    async def sample_memory() -> list[float]:
        rss_mb = []
        for _ in range(minutes):
            await asyncio.sleep(60)
            rss_mb.append(psutil.Process(server.pid).memory_info().rss / MIB)
        return rss_mb

    load = send_requests(
        server.port, requests, _CONNECTION_COUNT, (200, 503), request_rate, 60 * minutes + 120
    )
    return await asyncio.gather(load, sample_memory())


def _build_tables(
    capacity: float, result: LoadResult, start_time: float, rss_mb: Sequence[float]
) -> list[Table]:
    by_minute = Table(
        "by_minute", ("Minute", "Responses/s", "503s/s", "Median latency, s", "Memory, MB")
    )
    minute_indices = (np.array(result.end_times) - start_time) // 60
    is_served = np.array(result.statuses) == 200
    response_rates, median_latencies = [], []
    for index, megabytes in enumerate(rss_mb):
        served, rejected = ((minute_indices == index) & mask for mask in (is_served, ~is_served))
        response_rates.append(served.sum() / 60)
        median_latencies.append(float(np.median(np.array(result.latencies)[served])))
        by_minute.add_row(
            index + 1,
            f"{response_rates[-1]:.1f}",
            f"{rejected.sum() / 60:.1f}",
            f"{median_latencies[-1]:.1f}",
            round(megabytes),
        )
    summary = Table(
        "summary",
        (
            "Initial capacity, images/s",
            "Responses/s",
            "Median latency, s",
            f"Memory from minute {_WARM_UP_MINUTES + 1}, MB",
        ),
    )
    summary.add_row(
        f"{capacity:.1f}",
        _format_range(response_rates, "{:.1f}"),
        _format_range(median_latencies, "{:.1f}"),
        _format_range(rss_mb[_WARM_UP_MINUTES:], "{:,.0f}"),
    )
    return [summary, by_minute]


def _format_range(values: Sequence[float], template: str) -> str:
    return "-".join(map(template.format, (min(values), max(values)))) if values else ""


if __name__ == "__main__":
    typer.run(main)
