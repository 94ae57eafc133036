"""Starts the servers under test, each in separate processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import httpx
import uvloop

from benchmarks.serving.load_generator import (
    Request,
    build_request,
    compute_steady_rate,
    send_requests,
)
from benchmarks.serving.request_bodies import DEFAULT_FORMAT, BodyFormat
from service.demo.server import build_environment, run_server_process

CONNECTION_COUNT = 32
_ADMIN_TOKEN, _GATEWAY_TOKEN = "benchmark-admin", "benchmark-gateway"


@dataclass
class Server:
    """A running server, and the state for building requests to it."""

    port: int
    pid: int
    body_format: BodyFormat = DEFAULT_FORMAT
    get_auth_headers: Callable[[str], dict[str, str]] = lambda _: {}
    """Maps an account name to its authentication headers."""
    suspend_when_idle: bool = False
    """Whether to send SIGSTOP between runs. Idle peers poll, which would slow other servers."""
    _images_sent_by_group: Counter[str] = field(default_factory=Counter)

    def build_requests(
        self,
        images: Sequence[bytes],
        request_count: int,
        body_format: BodyFormat | None = None,
        group: str = "customer",
        account_count: int = 1,
    ) -> list[Request]:
        """Build the next requests of the `account_count` accounts in `group`.

        Each pass over `images` uses new accounts, so that no account sends an image twice.
        """
        body_format, requests = body_format or self.body_format, []
        for _ in range(request_count):
            pass_index, start = divmod(self._images_sent_by_group[group], len(images))
            files = images[start : start + body_format.image_count]
            self._images_sent_by_group[group] += len(files)
            account = format_account_name(group, len(images), pass_index, start % account_count)
            requests.append(
                build_request(body_format.encode(files), self.get_auth_headers(account))
            )
        return requests

    def measure_throughput(self, requests: Sequence[Request]) -> float:
        """Return the requests per second over `CONNECTION_COUNT` connections."""
        with self._resume_process():
            result = uvloop.run(send_requests(self.port, requests, CONNECTION_COUNT))
        return compute_steady_rate(result.end_times, CONNECTION_COUNT)

    def measure_latency(self, requests: Sequence[Request]) -> float:
        """Return the median latency in milliseconds over one connection."""
        with self._resume_process():
            return uvloop.run(send_requests(self.port, requests, 1)).median_latency_ms

    @contextmanager
    def _resume_process(self) -> Iterator[None]:
        if self.suspend_when_idle:
            os.killpg(self.pid, signal.SIGCONT)
        yield
        if self.suspend_when_idle:
            os.killpg(self.pid, signal.SIGSTOP)


def format_account_name(group: str, image_count: int, pass_index: int, account_index: int) -> str:
    """Return the account name that `Server.build_requests` uses for these indices."""
    return f"{group} {image_count} {pass_index} {account_index}"


def build_gateway_headers(account: str) -> dict[str, str]:
    """Authenticate as the gateway, which needs no prior request to create `account`."""
    return {"Authorization": f"Bearer {_GATEWAY_TOKEN}", "X-Probewall-Account": account}


def build_module_command(module: str, *arguments: object) -> list[str]:
    """Return the command that runs `module` with the current interpreter."""
    return [sys.executable, "-m", module, *map(str, arguments)]


@contextmanager
def start_probewall(work_directory: Path, **settings: object) -> Iterator[Server]:
    """Start probewall with `settings`, and yield it once it is ready."""
    # Servers without Redis cannot share a data directory, so they share only exported models.
    data_directory = Path(tempfile.mkdtemp(dir=work_directory))
    (work_directory / "models").mkdir(exist_ok=True)
    (data_directory / "models").symlink_to(work_directory / "models")
    settings |= {
        "data_dir": data_directory,
        "admin_token": _ADMIN_TOKEN,
        "gateway_token": _GATEWAY_TOKEN,
        "device": "cpu",  # The peers run on the CPU too.
    }
    with (
        run_server_process(settings, work_directory / "server.log") as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client,
    ):
        client.get("/readyz").raise_for_status()
        client.headers["Authorization"] = f"Bearer {_ADMIN_TOKEN}"

        @cache
        def get_api_key_headers(account: str) -> dict[str, str]:
            api_key = client.post("/admin/v1/accounts", json={"name": account}).json()["api_key"]
            return {"Authorization": f"Bearer {api_key}"}

        port = client.base_url.port or 80
        yield Server(port, server.process.pid, get_auth_headers=get_api_key_headers)


@contextmanager
def start_server_process(
    work_directory: Path, build_command: Callable[[int], list[str]]
) -> Iterator[tuple[int, int]]:
    """Run `build_command(port)` on a free port, in a new process group. Yield the port and pid.

    Raises:
        RuntimeError: If the process exits before it listens.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    variables = build_environment({"data_dir": work_directory})
    with (
        (work_directory / "peers.log").open("a") as log,
        subprocess.Popen(
            build_command(port), env=variables, stdout=log, stderr=log, process_group=0
        ) as process,
    ):
        try:
            while not _is_listening(port):
                if process.poll() is not None:
                    raise RuntimeError(
                        f"{process.args!r} exited with status {process.returncode}; see {log.name}"
                    )
                time.sleep(0.1)
            yield port, process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
