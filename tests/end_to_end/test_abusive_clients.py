"""Oversized requests, slow requests, and requests fuzzed from the OpenAPI schema."""

import re
import socket
import struct
import subprocess
import sys
import time
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.images import encode_image, load_pixels
from tests.support.processes import wait_until
from tests.support.service_client import ADMIN_TOKEN, GATEWAY_TOKEN, run_service

MIB = 1 << 20
PNG_BODY = encode_image(load_pixels())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"max_body_mb": 8, "max_buffered_mb": 32, "stall_seconds": 2}
    data_directory = tmp_path_factory.mktemp("limited")
    with run_service(
        data_directory, signup="open", gateway_token=GATEWAY_TOKEN, **limits
    ) as service:
        yield service


@pytest.fixture
def key(server):
    """An API key. Teardown asserts that the server responds and peak RSS grew under 150 MiB."""
    key = server.create_account()[1]
    assert server.classify(key, PNG_BODY).is_success
    proc_directory = Path(f"/proc/{server.process.pid}")
    (proc_directory / "clear_refs").write_text("5")  # Resets the peak RSS (VmHWM).
    initial_rss = psutil.Process(server.process.pid).memory_info().rss
    yield key
    wait_until(lambda: server.read_metric("probewall_buffered_bytes") == 0)
    assert server.classify(key, PNG_BODY).is_success
    peak_rss = int(re.search(r"VmHWM:\s*(\d+)", (proc_directory / "status").read_text())[1]) * 1024
    assert peak_rss - initial_rss < 150 * MIB


def open_connection(service):
    url = httpx.URL(service.url)
    return socket.create_connection((url.host, url.port), timeout=20)


def send_request_head(service, key, framing_header):
    connection = open_connection(service)
    head = (
        f"POST /v1/classify HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n{framing_header}"
    )
    connection.sendall(f"{head}\r\n\r\n".encode())
    return connection


def send_until_disconnected(connection, chunk, interval_seconds):
    """Send `chunk` repeatedly and return whether the server disconnects within 20 s."""
    with suppress(ConnectionError):
        for _ in range(int(20 / interval_seconds)):
            connection.sendall(chunk)
            time.sleep(interval_seconds)
        return False
    return True


def test_oversized_content_length_is_rejected_before_the_body(server, key):
    with send_request_head(server, key, f"Content-Length: {10**12}") as connection:
        assert b" 413 " in connection.recv(4096)


@pytest.mark.parametrize("expected_status", [413, 401])
def test_unbounded_chunked_body_is_rejected_and_disconnected(server, key, expected_status):
    token = key if expected_status == 413 else "x"
    with send_request_head(server, token, "Transfer-Encoding: chunked") as connection:
        assert send_until_disconnected(connection, b"100000\r\n" + bytes(MIB) + b"\r\n", 0.005)
        assert f" {expected_status} ".encode() in connection.recv(4096)


def test_slow_body_returns_408(server, key):
    with send_request_head(server, key, "Content-Length: 100000") as connection:
        assert send_until_disconnected(connection, b"x", 0.1)
        assert b" 408 " in connection.recv(4096)


def test_steady_upload_may_exceed_the_stall_timeout(server, key):
    def generate_chunks():
        for start in range(0, len(PNG_BODY), chunk_size := len(PNG_BODY) // 12):
            time.sleep(0.25)
            yield PNG_BODY[start : start + chunk_size]

    assert server.classify(key, generate_chunks()).is_success


@pytest.mark.parametrize(
    ("chunk", "interval_seconds"), [(b"x", 0.1), (b"x" * MIB, 0.005)], ids=["slow", "huge"]
)
def test_unbounded_headers_are_disconnected(server, key, chunk, interval_seconds):
    with open_connection(server) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
        assert b" 200 " in connection.recv(4096)
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: ")
        assert send_until_disconnected(connection, chunk, interval_seconds)


def test_unbounded_trailers_are_disconnected(server, key):
    with send_request_head(server, key, "Transfer-Encoding: chunked") as connection:
        connection.sendall(b"1\r\nx\r\n0\r\nTrailer: ")
        assert send_until_disconnected(connection, b"x" * MIB, 0.005)


def test_large_bodies_share_the_buffer_budget_without_starving_others(server, key):
    other_key = server.create_account()[1]
    with ExitStack() as stack:
        connections = []
        for _ in range(40):
            connection = send_request_head(server, key, f"Content-Length: {8 * MIB}")
            connections.append(stack.enter_context(connection))
            connection.sendall(bytes(7 * MIB))
        assert server.read_metric("probewall_buffered_bytes") < 27 * MIB
        assert server.classify(other_key, PNG_BODY).is_success
        assert {connection.recv(12)[9:] for connection in connections} == {b"408", b"503"}


def test_decompression_bomb_is_rejected_before_decoding(server, key):
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    bomb = PNG_BODY[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG_BODY[33:]
    assert server.classify(key, bomb).json()["code"] == "too_many_pixels"


@pytest.mark.parametrize("path", ["/v1/classify", "/v2/models/default/infer", "/v1/accounts"])
@pytest.mark.parametrize("depth", [5000, 2_000_000])
def test_deeply_nested_json_is_rejected(server, key, path, depth):
    nested_json = b"[" * depth + b"]" * depth
    inference_template = (
        b'{"inputs":[{"name":"image","datatype":"FP32","shape":[1,224,224,3],"data":%s}]}'
    )
    for body in (b'{"x":%s}' % nested_json, inference_template % nested_json):
        assert server.classify(key, body, path).status_code in (400, 413, 422)


@pytest.mark.parametrize("caller", ["admin", "customer", "gateway"])
def test_schemathesis_finds_no_5xx(server, caller, tmp_path):
    account, key = server.create_account()
    token = {"admin": ADMIN_TOKEN, "customer": key, "gateway": GATEWAY_TOKEN}[caller]
    path_patterns = {
        "admin": "^/(admin|metrics|healthz|readyz)",
        "customer": "^/v",
        "gateway": "^/v1/c",
    }
    # Use an existing account and model so that fuzzed requests do not all return 404.
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\n"path.id" = "{account}"\n"path.model" = "default"\n"path.version" = "1"'
    )
    options = "-c not_a_server_error --phases coverage,fuzzing -n 15 --generation-deterministic"
    result = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *(
                "-H",
                f"Authorization: Bearer {token}",
                "--include-path-regex",
                path_patterns[caller],
            ),
            *("--exclude-operation-id", "erase_admin_v1_accounts__id__delete"),
            *("--suppress-health-check", "all", *options.split()),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) generated", result.stdout)[1]) > 30
