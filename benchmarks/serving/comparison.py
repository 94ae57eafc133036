"""Compares probewall with its peers, with its bare engine, and with the defense off."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.result_file import Table
from benchmarks.serving.bare_engine import start_bare_engine
from benchmarks.serving.images import load_large_jpegs, load_small_jpegs
from benchmarks.serving.load_generator import send_requests
from benchmarks.serving.measurements import (
    METRIC_COLUMNS,
    SPEED_COLUMNS,
    format_median,
    format_ratio,
    run_interleaved,
)
from benchmarks.serving.peers import SAME_ENGINE_CONFIG, measure_peer_configs, start_peer
from benchmarks.serving.request_bodies import create_raw_format
from benchmarks.serving.servers import Server, build_gateway_headers, start_probewall

_PRECISIONS = ("exact", "fast")
_REQUEST_COUNTS = {"exact": 160, "fast": 280}
_CHECK_ONLY = "`/v1/check`, check-only"

type _BareEngine = Callable[[Sequence[bytes]], float]


def compare_servers(work_directory: Path, dataset_directory: Path, rounds: int) -> list[Table]:
    """Return the tables `ratios`, `peer_configs`, `small_jpegs` and `large_jpegs`."""
    images = load_small_jpegs(dataset_directory)
    peer_speeds = measure_peer_configs(work_directory, images)
    peer_table = Table("peer_configs", SPEED_COLUMNS)
    for config, speed in peer_speeds.items():
        peer_table.add_row(str(config), f"{speed.throughput:.1f}", f"{speed.latency_ms:.1f}")
    throughput_config = max(peer_speeds, key=lambda config: peer_speeds[config].throughput)
    latency_config = min(peer_speeds, key=lambda config: peer_speeds[config].latency_ms)
    throughput_peer, latency_peer = str(throughput_config), str(latency_config)

    with ExitStack() as stack:
        servers = {
            str(config): stack.enter_context(start_peer(work_directory, config, images))
            for config in dict.fromkeys((latency_config, SAME_ENGINE_CONFIG, throughput_config))
        }
        request_counts = dict.fromkeys(servers, _REQUEST_COUNTS["exact"])
        engines: dict[str, _BareEngine] = {}
        for precision in _PRECISIONS:
            for name, mode in ((precision, "enforce"), (f"{precision}, defense off", "off")):
                servers[name] = stack.enter_context(
                    start_probewall(work_directory, precision=precision, mode=mode)
                )
                request_counts[name] = _REQUEST_COUNTS[precision]
            engines[precision] = stack.enter_context(start_bare_engine(work_directory, precision))
        servers[_CHECK_ONLY] = replace(
            stack.enter_context(start_probewall(work_directory, check_only=True)),
            body_format=create_raw_format("/v1/check"),
            get_auth_headers=build_gateway_headers,
        )
        request_counts[_CHECK_ONLY] = len(images)

        throughput_runs: dict[str, Callable[[], float]] = {}
        for name, server in servers.items():
            count = request_counts[name]
            if name in engines:
                throughput_runs[f"{name}, bare engine"] = partial(engines[name], images[:count])
            if name != latency_peer or latency_peer == throughput_peer:
                throughput_runs[name] = partial(_measure_throughput, server, images, count)
        throughputs = run_interleaved(throughput_runs, rounds)
        latency_runs = {
            name: partial(_measure_latency, servers[name], images, 25)
            for name in (latency_peer, *_PRECISIONS, _CHECK_ONLY)
        }
        latencies = run_interleaved(latency_runs, rounds)
        small_table = Table("small_jpegs", SPEED_COLUMNS)
        for name in dict.fromkeys([*servers, *throughput_runs]):
            series = (throughputs.get(name, ()), latencies.get(name, ()))
            small_table.add_row(name, *map(format_median, series))

        # The `fast` model was calibrated on the even-indexed photos.
        exact_labels, fast_labels = (_get_top_labels(servers[p], images[1::2]) for p in _PRECISIONS)
        label_matches = [a == b for a, b in zip(exact_labels, fast_labels, strict=True)]
        large_table = _measure_large_jpegs(
            {name: servers[name] for name in (throughput_peer, *_PRECISIONS, _CHECK_ONLY)},
            engines,
            load_large_jpegs(dataset_directory),
        )

    ratio_table = _build_ratio_table(
        throughputs, latencies, throughput_peer, latency_peer, label_matches
    )
    return [ratio_table, peer_table, small_table, large_table]


def _measure_large_jpegs(
    servers: Mapping[str, Server], engines: Mapping[str, _BareEngine], images: list[bytes]
) -> Table:
    table = Table("large_jpegs", SPEED_COLUMNS)
    for name, server in servers.items():
        throughput = _measure_throughput(server, images, 96)
        table.add_row(name, f"{throughput:.1f}", f"{_measure_latency(server, images, 9):.1f}")
    for name, measure_engine in engines.items():
        table.add_row(f"{name}, bare engine", f"{measure_engine(images * 2):.1f}", "")
    return table


def _build_ratio_table(
    throughputs: Mapping[str, Sequence[float]],
    latencies: Mapping[str, Sequence[float]],
    throughput_peer: str,
    latency_peer: str,
    label_matches: Sequence[bool],
) -> Table:
    table = Table("ratios", METRIC_COLUMNS)
    for name in _PRECISIONS:
        ratio = format_ratio(throughputs[name], throughputs[throughput_peer])
        table.add_row(f"`{name}` throughput / best peer", ratio)
    for name in _PRECISIONS:
        ratio = format_ratio(latencies[name], latencies[latency_peer])
        table.add_row(f"`{name}` latency / best peer", ratio)
    for baseline in ("bare engine", "defense off"):
        for name in _PRECISIONS:
            ratio = format_ratio(throughputs[name], throughputs[f"{name}, {baseline}"], "{:.1%}")
            table.add_row(f"`{name}` throughput / {baseline}", ratio)
    ratio = format_ratio(throughputs["exact"], throughputs[str(SAME_ENGINE_CONFIG)])
    table.add_row("`exact` throughput / mosec on the same engine", ratio)
    ratio = format_ratio(throughputs[_CHECK_ONLY], throughputs["exact"], "{:.1f}x")
    table.add_row("`/v1/check` throughput / `exact`", ratio)
    table.add_row(
        f"Top labels unchanged by `fast`, of {len(label_matches)}",
        f"{sum(label_matches) / len(label_matches):.1%}",
    )
    return table


def _measure_throughput(server: Server, images: Sequence[bytes], request_count: int) -> float:
    return server.measure_throughput(server.build_requests(images, request_count))


def _measure_latency(server: Server, images: Sequence[bytes], request_count: int) -> float:
    return server.measure_latency(server.build_requests(images, request_count))


def _get_top_labels(server: Server, images: Sequence[bytes]) -> list[int]:
    requests = server.build_requests(images, len(images), group="labels")
    bodies = uvloop.run(send_requests(server.port, requests, 8)).response_bodies
    return [json.loads(bodies[index])["predictions"][0]["index"] for index in range(len(images))]
