"""Starts the peer servers, and measures each of their configurations."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.serving.peer_config import PeerConfig
from benchmarks.serving.request_bodies import create_multipart_format, create_raw_format
from benchmarks.serving.servers import Server, build_module_command, start_server_process
from service.settings import Settings

_CORE_COUNT = Settings().threads
_PEER_CONFIGS = [
    PeerConfig(framework, worker_count, thread_count, batch_size)
    for framework in ("LitServe", "mosec")
    for worker_count, thread_count, batch_sizes in (
        (_CORE_COUNT, 1, (1, 4, 8)),
        (1, _CORE_COUNT, (1, 8)),
    )
    for batch_size in batch_sizes
]
SAME_ENGINE_CONFIG = PeerConfig("mosec", _CORE_COUNT, 1, 1, "OpenVINO")


class PeerSpeed(NamedTuple):
    throughput: float
    """Images per second."""
    latency_ms: float
    """The median, with one client."""


@contextmanager
def start_peer(
    work_directory: Path, config: PeerConfig, images: Sequence[bytes]
) -> Iterator[Server]:
    """Start a peer server, and warm up all its workers with `images`."""

    def build_command(port: int) -> list[str]:
        config_json = json.dumps(config._asdict())
        return build_module_command("benchmarks.serving.peer_server", port, config_json)

    with start_server_process(work_directory, build_command) as (port, pid):
        if config.framework == "LitServe":
            body_format = create_multipart_format("/predict")
        else:
            body_format = create_raw_format("/inference")
        server = Server(port, pid, body_format, suspend_when_idle=True)
        server.measure_throughput(server.build_requests(images, 48))
        yield server


def measure_peer_configs(
    work_directory: Path, images: Sequence[bytes]
) -> dict[PeerConfig, PeerSpeed]:
    """Measure each peer configuration once, one at a time."""
    speeds = {}
    for config in _PEER_CONFIGS:
        with start_peer(work_directory, config, images) as server:
            speeds[config] = PeerSpeed(
                server.measure_throughput(server.build_requests(images, 160)),
                server.measure_latency(server.build_requests(images, 15)),
            )
    return speeds
