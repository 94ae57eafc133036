"""Startup, restart, Redis outages, request limits and the demo, on a server process."""

import re
import socket
import subprocess
from pathlib import Path

import httpx
import numpy as np

from service.demo.server import run_server_process
from tests.support.images import encode_npy, generate_probes, load_pixels
from tests.support.processes import find_free_port, require_program, run_redis
from tests.support.service_client import MODEL, run_command, run_service

BENIGN_BODY = encode_npy(load_pixels("coffee.png"))
PROBE_BATCH = encode_npy(np.stack(generate_probes(64)))
BATCH_PATH = "/v1/classify/batch"


def test_first_start_prints_working_commands(tmp_path):
    require_program("curl")
    settings = {"model": MODEL, "data_dir": tmp_path / "my data"}
    with run_server_process(settings, tmp_path / "log") as server:
        lines = [server.process.stdout.readline() for _ in range(6)]
        script = "".join(lines[-2:])
        result = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
        assert "cat" in result.stdout, script
        token_path = Path(re.search("admin token: (.*)", lines[1])[1])
        headers = {"Authorization": f"Bearer {token_path.read_text().strip()}"}
        assert httpx.get(f"{server.url}/admin/v1/bans", headers=headers, trust_env=False).is_success


def test_ban_persists_across_a_restart(tmp_path):
    with run_service(tmp_path) as service:
        _, key = service.create_account()
        _, benign_key = service.create_account()
        service.classify(key, PROBE_BATCH, BATCH_PATH)
    with run_service(tmp_path) as service:
        assert service.classify(key, BENIGN_BODY).json()["code"] == "account_banned"
        assert service.classify(benign_key, BENIGN_BODY).is_success
    assert all(line.startswith("{") for line in service.log.read_text().splitlines())


def test_redis_outage_returns_503_and_preserves_bans(tmp_path, postgres_url):
    port = find_free_port()
    redis_url = f"redis://127.0.0.1:{port}"
    with run_service(tmp_path, redis_url=redis_url, database_url=postgres_url) as service:
        _, key = service.create_account()
        _, benign_key = service.create_account()
        with run_redis(port):
            service.classify(key, PROBE_BATCH, BATCH_PATH)
        response = service.classify(benign_key, BENIGN_BODY)
        assert (response.status_code, response.json()["code"]) == (503, "history_unavailable")
        assert response.headers["Retry-After"] == "1"
        assert service.http.get("/readyz").status_code == 503
        with run_redis(port):
            assert service.classify(benign_key, BENIGN_BODY).is_success
            assert service.classify(key, BENIGN_BODY).status_code == 403


def test_shadow_mode_records_bans_without_enforcing(tmp_path):
    port = find_free_port()
    with run_service(tmp_path, mode="shadow", redis_url=f"redis://127.0.0.1:{port}") as service:
        account, key = service.create_account()
        with run_redis(port):
            results = service.classify(key, PROBE_BATCH, BATCH_PATH).json()["results"]
        assert [result["scores_rounded"] for result in results] == [False] * 64
        assert [ban["shadow"] for ban in service.list_bans(account)] == [True]
        assert service.classify(key, BENIGN_BODY).is_success


def test_signup_body_size_and_queue_limits(tmp_path):
    limits = {"signups_per_hour": 2, "max_pending": 1, "max_body_mb": 1, "mode": "off"}
    with run_service(tmp_path, signup="open", **limits) as service:
        responses = [
            service.http.post(
                "/v1/accounts", json={"name": "x"}, headers={"X-Forwarded-For": f"192.0.2.{host}"}
            )
            for host in range(3)
        ]
        assert [response.status_code for response in responses] == [201, 201, 429]
        assert 3000 < int(responses[2].headers["Retry-After"]) <= 3600

        key = responses[0].json()["api_key"]
        body_chunks = (b"x" * 65536 for _ in range(17))
        assert service.classify(key, body_chunks).json()["code"] == "body_too_large"

        url = httpx.URL(service.url)
        with socket.create_connection((url.host, url.port), timeout=30) as slow_connection:
            slow_connection.sendall(
                f"POST /v1/classify HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n"
                "Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode()
            )
            assert b"100 Continue" in slow_connection.recv(4096)
            response = service.classify(key, BENIGN_BODY)
            assert response.json()["code"] == "overloaded"
            assert response.headers["Retry-After"] == "1"
            slow_connection.sendall(b"123456789")
            assert b"415" in slow_connection.recv(4096)
        assert service.classify(key, BENIGN_BODY).is_success


def test_demo_bans_the_attacker_and_serves_benign_accounts(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    result = run_command("service", "demo")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "The account budget is spent" in result.stdout
    assert re.search(r"Photo customer: (\d+) of \1 queries answered; active", result.stdout)
    assert re.search(r"Video customer: (\d+) of \1 queries answered; watched", result.stdout)
    assert re.search(r"Attacker 2 .*Training steps +[1-9]", result.stdout, re.DOTALL)
    assert "/dashboard" in result.stdout
    [data_directory] = tmp_path.glob("probewall-demo-*")
    assert f"PROBEWALL_DATA_DIR={data_directory}" in result.stdout
    ban_listing = run_command("service", "bans", "list", data_dir=data_directory).stdout
    assert "Probing detected" in ban_listing
