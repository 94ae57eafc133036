"""The effect of one account's request flood on the latency of a benign client."""

import asyncio
from collections.abc import Iterable, Sequence
from itertools import cycle, islice, takewhile
from pathlib import Path

import numpy as np
import uvloop

from benchmarks.result_file import Table
from benchmarks.serving.images import load_small_jpegs
from benchmarks.serving.load_generator import (
    LoadResult,
    Request,
    build_request,
    compute_steady_rate,
    send_requests,
)
from benchmarks.serving.measurements import METRIC_COLUMNS, format_ratio
from benchmarks.serving.request_bodies import encode_npy
from benchmarks.serving.servers import CONNECTION_COUNT, Server, start_probewall

_FLOOD_RATE = 2100
"""Requests per second from the banned account."""
_BENIGN_REQUEST_COUNT = 40


def measure_floods(work_directory: Path, dataset_directory: Path, rounds: int) -> Table:
    """Flood the server from a banned account and from an active one."""
    images = load_small_jpegs(dataset_directory)
    idle_latencies, banned_flood_latencies, active_flood_latencies, rejection_rates = [], [], [], []
    with start_probewall(work_directory) as server:
        banned_requests = _build_banned_requests(server, images)
        for _ in range(rounds):
            requests = server.build_requests(images, _BENIGN_REQUEST_COUNT)
            idle_latencies.append(server.measure_latency(requests))

            banned_flood = islice(cycle(banned_requests), 60 * _FLOOD_RATE)
            benign, flood = uvloop.run(_run_flood(server, images, banned_flood, 403, _FLOOD_RATE))
            banned_flood_latencies.append(benign.median_latency_ms)
            rejection_rates.append(compute_steady_rate(flood.end_times, CONNECTION_COUNT))

            active_flood = server.build_requests(images, 400, group="flood")
            benign, _flood = uvloop.run(_run_flood(server, images, active_flood, 200, 0))
            active_flood_latencies.append(benign.median_latency_ms)
        unthrottled = uvloop.run(
            send_requests(server.port, banned_requests * 200, CONNECTION_COUNT, [403])
        )

    table = Table("floods", METRIC_COLUMNS)
    table.add_row(
        f"403s/s to a banned account sending {_FLOOD_RATE:,}/s",
        round(float(np.median(rejection_rates))),
    )
    table.add_row(
        "Benign latency during that flood / idle",
        format_ratio(banned_flood_latencies, idle_latencies),
    )
    table.add_row(
        "403s/s, unthrottled", round(compute_steady_rate(unthrottled.end_times, CONNECTION_COUNT))
    )
    table.add_row(
        f"Benign latency while another account queues {CONNECTION_COUNT} requests / idle",
        format_ratio(active_flood_latencies, idle_latencies),
    )
    return table


def _build_banned_requests(server: Server, images: Sequence[bytes]) -> list[Request]:
    """Trigger a ban with probes around a noise image, and return requests from that account."""
    random, auth_headers = np.random.default_rng(0), server.get_auth_headers("prober")
    base_image = random.integers(9, 247, (224, 224, 3)) / 255
    probes = base_image + random.normal(0, 1e-4, (12, 224, 224, 3))
    batch = encode_npy(probes.astype(np.float32), "/v1/classify/batch")
    uvloop.run(send_requests(server.port, [build_request(batch, auth_headers)], 1))
    bodies = (server.body_format.encode([image]) for image in images[:100])
    return [build_request(body, auth_headers) for body in bodies]


async def _run_flood(
    server: Server,
    images: Sequence[bytes],
    flood_requests: Iterable[Request],
    expected_status: int,
    max_rate: float,
) -> tuple[LoadResult, LoadResult]:
    """Flood until a concurrent benign client finishes. Return its result and the flood's."""
    benign_requests = server.build_requests(images, _BENIGN_REQUEST_COUNT)
    benign_task = asyncio.create_task(send_requests(server.port, benign_requests, 1))
    requests = takewhile(lambda _: not benign_task.done(), flood_requests)
    flood = await send_requests(
        server.port, requests, CONNECTION_COUNT, [expected_status], max_rate
    )
    if not benign_task.done():
        raise RuntimeError(
            f"All {len(flood.statuses)} flood requests completed before the benign client finished"
        )
    return await benign_task, flood
