"""Runs Redis, PostgreSQL and mock servers on loopback."""

import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler

import psutil
import pytest
import redis

# Stay below the ephemeral range, or an outgoing connection could bind a stopped server's port.
_WORKER_INDEX = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
_PORTS = iter(range(20_000 + os.getppid() % 10 * 1000 + _WORKER_INDEX * 200, 32_000))


def require_program(name, path=None):
    return shutil.which(name, path=path) or _skip_or_fail(name)


def require_file(path):
    return path if Path(path).exists() else _skip_or_fail(path)


def _skip_or_fail(name):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def find_free_port():
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    pytest.fail("no free port below 32000")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"condition still false after {seconds} s"
        time.sleep(0.05)


def wait_for_port(port, process):
    for _ in range(5000):
        assert process.poll() is None, f"{process.args} exited with code {process.returncode}"
        with socket.socket() as client_socket:
            if client_socket.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.02)
    pytest.fail(f"{process.args} did not listen on port {port}")


class ServerProgram:
    """A server subprocess that can be killed and restarted with the same port and data."""

    def __init__(self, command, port, url, **options):
        self.command, self.port, self.url, self.options = command, port, url, options

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, **self.options)
        wait_for_port(self.port, self.process)

    def list_processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def kill(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)  # Prevents forks after the child listing.
            for process in (process_tree := self.list_processes()):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            wait_until(lambda: not any(map(_is_alive, process_tree)))


@contextmanager
def run_mock_server(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _ForwardingHandler(BaseRequestHandler):
    def handle(self):
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.target_port)) as target,
        ):
            while True:
                [source, *_] = select.select([self.request, target], [], [])[0]
                if not (data := source.recv(1 << 16)):
                    return
                (target if source is self.request else self.request).sendall(data)


@contextmanager
def forward_port(target_port):
    """Run a TCP proxy. Changing its `target_port` affects only new connections, as DNS does."""
    with run_mock_server(_ForwardingHandler) as proxy:
        proxy.port, proxy.target_port = proxy.server_port, target_port
        yield proxy


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def create_redis_program(port=None, *options):
    port = port or find_free_port()
    executable = require_program("redis-server")
    command = [executable, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    return ServerProgram([*command, *options], port, f"redis://127.0.0.1:{port}")


@contextmanager
def run_redis(port=None):
    with create_redis_program(port) as program:
        yield program.url


@contextmanager
def run_redis_cluster():
    """Run a Redis Cluster of three primaries, each with a third of the hash slots."""
    with ExitStack() as stack:
        nodes, clients, bus_ports = [], [], [find_free_port() for _ in range(3)]
        for bus_port in bus_ports:
            directory = stack.enter_context(tempfile.TemporaryDirectory())
            options = f"--cluster-enabled yes --cluster-port {bus_port} --dir".split()
            nodes.append(stack.enter_context(create_redis_program(None, *options, directory)))
            clients.append(stack.enter_context(redis.Redis.from_url(nodes[-1].url)))
        for client, slots in zip(clients, [(0, 5460), (5461, 10922), (10923, 16383)], strict=True):
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, bus_ports[0])
        wait_until(lambda: all(map(_is_cluster_ready, clients)))
        yield nodes


def _is_cluster_ready(client):
    return client.cluster("info")["cluster_state"] == "ok"


def find_postgres_tool(name):
    debian_directories = [str(directory) for directory in Path("/usr/lib/postgresql").glob("*/bin")]
    return require_program(name, os.pathsep.join([*debian_directories, os.environ["PATH"]]))


@contextmanager
def run_postgres(port=None, password=None):
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    initdb, port = find_postgres_tool("initdb"), port or find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)
        Path(directory, "password").write_text(password := password or "secret")
        options = "-D data -A scram-sha-256 -U probewall -E UTF8 --pwfile password --no-sync"
        process_options = {"user": user, "cwd": directory, "stderr": subprocess.DEVNULL}
        initdb_command = [initdb, *options.split()]
        subprocess.run(initdb_command, check=True, stdout=subprocess.DEVNULL, **process_options)
        postgres = find_postgres_tool("postgres")
        create_options = {"input": b"CREATE DATABASE probewall", "stdout": subprocess.DEVNULL}
        single_user_command = [postgres, "--single", "-F", "-D", "data", "postgres"]
        subprocess.run(single_user_command, **create_options, **process_options)
        listen_options = ["-h", "127.0.0.1", "-p", str(port), "-k", directory]
        command = [postgres, "-D", "data", *listen_options, "-F"]
        url = f"postgresql://probewall:{password}@127.0.0.1:{port}/probewall"
        with ServerProgram(command, port, url, **process_options) as program:
            readiness_command = [find_postgres_tool("pg_isready"), "-q", "-d", url]
            wait_until(lambda: subprocess.run(readiness_command).returncode == 0)
            yield program
