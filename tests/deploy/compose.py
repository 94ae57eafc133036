"""Runs the Compose services as local processes, based on the output of `compose config`.

Each volume maps to a directory, and each service address to a free loopback port.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from service.demo.server import build_environment
from tests.support.processes import (
    ServerProgram,
    find_free_port,
    find_postgres_tool,
    require_program,
    run_postgres,
)

ROOT = Path(__file__).parents[2]


def load_compose_config(*options):
    command = [require_program("docker-compose"), "-f", ROOT / "compose.yaml", *options, "config"]
    result = subprocess.run(
        [*command, "--format", "json"], capture_output=True, text=True, cwd=ROOT
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


class LocalCompose(ExitStack):
    def __init__(self, directory, settings):
        """Store volumes under `directory`, and use `settings` in place of probewall.env."""
        super().__init__()
        self.directory, self.settings = directory, settings
        self.services = load_compose_config("--profile", "attack")["services"]
        self.ports = {port: find_free_port() for port in ("8000", "6379", "5432")}
        self.url = f"http://127.0.0.1:{self.ports['8000']}"

    def start_services(self):
        self.run_command("secrets", *self.services["secrets"]["command"])
        environment = self._build_service_environment("postgres")
        assert environment["POSTGRES_USER"] == "probewall"
        password = Path(environment["POSTGRES_PASSWORD_FILE"]).read_text()
        self.enter_context(run_postgres(self.ports["5432"], password))
        require_program("redis-server")
        self._start_service("redis", "6379", "--bind", "127.0.0.1", "--port", "6379")
        for store in ("postgres", "redis"):
            check_type, check_command = self.services[store]["healthcheck"]["test"]
            assert check_type == "CMD-SHELL"
            self.run_command(store, "sh", "-c", check_command.replace("$$", "$"))
        self._start_service("api", "8000")

    def run_command(self, service, *command, input=None):
        result = subprocess.run(
            [self._translate_to_local(service, argument) for argument in command],
            env=self._build_service_environment(service),
            input=input,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def _start_service(self, service, port, *extra_arguments):
        arguments = [*self.services[service]["command"], *extra_arguments]
        command = [self._translate_to_local(service, argument) for argument in arguments]
        environment = self._build_service_environment(service)
        self.enter_context(ServerProgram(command, self.ports[port], "", env=environment))

    def _build_service_environment(self, service):
        declared_variables = self.services[service].get("environment", {})
        bin_directories = [
            Path(sys.executable).parent,
            Path(find_postgres_tool("pg_isready")).parent,
        ]
        path = os.pathsep.join([*map(str, bin_directories), os.environ["PATH"]])
        local_variables = {
            name: self._translate_to_local(service, value)
            for name, value in declared_variables.items()
        }
        return build_environment(self.settings) | local_variables | {"PATH": path}

    def _translate_to_local(self, service, text):
        """Replace container hosts, ports and mount paths in `text` with local equivalents."""
        text = re.sub(r"\b(api|redis|postgres)(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        text = re.sub(r"\b(8000|6379|5432)\b", lambda port: str(self.ports[port[0]]), text)
        # Emulate the container's root filesystem with a directory and one symlink per mount.
        root = self.directory / service
        for mount in self.services[service]["volumes"]:
            source = self.directory / "volumes" / mount["source"]
            if mount["type"] == "volume":
                source.mkdir(parents=True, exist_ok=True)
            if not (link := root / mount["target"].lstrip("/")).exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source)
        return re.sub(r"(?<![\w/])/(data|secrets)\b", lambda path: f"{root}{path[0]}", text)
