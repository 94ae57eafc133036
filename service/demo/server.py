"""Runs `probewall serve` as a child process on loopback."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from service.errors import SetupError
from service.settings import PREFIX


@dataclass(frozen=True)
class ServerProcess:
    url: str
    process: subprocess.Popen[str]


def build_environment(settings: Mapping[str, object]) -> dict[str, str]:
    """Return `os.environ` with all PROBEWALL_ variables replaced by `settings`.

    Inherited variables are removed so that the child cannot connect to a production deployment.
    """
    inherited = {
        name: value for name, value in os.environ.items() if not name.upper().startswith(PREFIX)
    }
    return inherited | {PREFIX + name.upper(): str(value) for name, value in settings.items()}


@contextmanager
def run_server_process(
    settings: Mapping[str, object], log_path: Path, port: int = 0
) -> Iterator[ServerProcess]:
    """Start a server, yield it once it is listening, and terminate it on exit.

    Args:
        settings: Values by setting name, without the PROBEWALL_ prefix.
        log_path: The server's stderr is appended to this file.
        port: 0 selects a free port.

    Raises:
        SetupError: The server exits during startup.
    """
    environment = build_environment({"drain_seconds": 0, **settings})
    # -P keeps a service.py in the working directory from shadowing the package.
    command = [sys.executable, "-P", "-m", "service", "serve", "--port", str(port)]
    with (
        log_path.open("a") as log_file,
        subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=log_file, text=True
        ) as process,
    ):
        try:
            first_line = process.stdout.readline() if process.stdout else ""
            if not (url_match := re.search(r"http://\S+", first_line)):
                process.wait()
                raise SetupError(f"The server did not start:\n{log_path.read_text()}")
            yield ServerProcess(url_match[0], process)
        finally:
            process.terminate()
