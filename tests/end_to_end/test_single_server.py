"""One server on SQLite, without Redis: restarts, erasure, a full disk and HTTP handling."""

import json
import re
import resource
import subprocess
from contextlib import closing

import httpx
import pytest

from service.db.database import Database
from service.db.repositories import Repositories
from service.settings import Settings
from tests.support.images import encode_image, encode_npy, generate_probes, load_pixels
from tests.support.processes import require_program, wait_until
from tests.support.service_client import GATEWAY_TOKEN, run_command, run_service

PNG_BODY = encode_image(load_pixels())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("single")
    settings = {"signup": "open", "signups_per_hour": 1, "trusted_proxies": "localhost"}
    settings |= {"default_max_top_k": 9, "gateway_token": f"{GATEWAY_TOKEN}\r\n"}
    with run_service(data_directory, **settings) as service:
        yield service


def run_cli(server, *arguments):
    """Run a CLI command with the `data_dir` of `server` and none of its other settings."""
    return run_command("service", *arguments, data_dir=server.settings["data_dir"])


def test_second_server_on_the_same_data_directory_exits(server):
    result = run_cli(server, "serve", "--port", "0")
    assert (result.returncode, "Another server is running" in result.stderr) == (1, True)


def test_cli_uses_the_default_max_top_k_of_the_server(server):
    result = run_cli(server, "accounts", "create", "new", "--json")
    account = json.loads(result.stdout)["id"]
    assert server.call_admin("GET", f"/accounts/{account}").json()["max_top_k"] == 9


def test_token_with_a_trailing_newline_is_accepted(server):
    headers = {"X-Probewall-Account": "line-break"}
    assert server.classify(GATEWAY_TOKEN, PNG_BODY, headers=headers).status_code == 200


def test_cli_erasure_clears_server_memory_and_sqlite_files(server):
    account, key = server.create_account(name="Erasable Ltd", note="a private note")
    assert server.send_probes(key, 8, seed=1)[-1]["code"] == "account_banned"
    data_directory = server.settings["data_dir"]
    with closing(Database(settings := Settings(data_dir=data_directory))) as database:
        query_samples = Repositories(database, settings, "cli").query_samples
        ban_reference = server.list_bans(account)[0]["reference"]
        thumbnail_bytes = query_samples.list_for_ban(ban_reference)[0].thumbnail[5000:5064]

    def classify_similar_probe():
        _, new_key = server.create_account()
        return server.classify(new_key, encode_npy(generate_probes(20, seed=1)[-1])).status_code

    assert classify_similar_probe() == 403  # Matches the first account's queries.
    result = run_cli(server, "accounts", "erase", account, "--yes")
    assert result.stdout.endswith("is erased.\n")
    database_bytes = b"".join(path.read_bytes() for path in data_directory.glob("probewall.db*"))
    for erased_bytes in (b"Erasable", b"private note", thumbnail_bytes):
        assert erased_bytes not in database_bytes
    assert classify_similar_probe() == 200


@pytest.mark.parametrize("framing", ["Content-Length", "Transfer-Encoding: chunked"])
def test_http2_upgrade_is_declined_and_the_body_is_read(server, tmp_path, framing):
    (path := tmp_path / "photo.png").write_bytes(PNG_BODY)
    headers = [
        f"Authorization: Bearer {server.create_account()[1]}",
        *([framing] * (":" in framing)),
    ]
    options = ["-sS", "--http2", "--noproxy", "*", "--data-binary", f"@{path}"]
    options += ["--write-out", " %{num_connects}\n", *(f"-H{header}" for header in headers)]
    urls = [f"{server.url}/v1/classify"] * 2
    command = [require_program("curl"), *options, *urls]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [("cat" in line, line[-1]) for line in lines] == [(True, "1"), (True, "0")]


def sign_up(http, forwarded_for):
    headers = {"X-Forwarded-For": forwarded_for}
    return http.post("/v1/accounts", json={"name": "x"}, headers=headers).status_code


def test_x_forwarded_for_is_accepted_only_from_a_trusted_proxy(server):
    assert [sign_up(server.http, f"192.0.2.{host}") for host in (1, 2, 1)] == [201, 201, 429]
    transport = httpx.HTTPTransport(local_address="127.0.0.2")
    with httpx.Client(base_url=server.url, transport=transport, trust_env=False) as client:
        assert [sign_up(client, f"192.0.2.{host}") for host in (3, 4)] == [201, 429]


def test_full_disk_is_reported_and_quota_persists_across_a_restart(tmp_path):
    with run_service(tmp_path) as server:
        account, key = server.create_account()
        _, limited_key = server.create_account(quota="1/month")
        assert server.classify(limited_key, PNG_BODY).is_success
        wait_until(lambda: server.call_admin("GET", "/usage").json()["items"])
        # Writes past this offset fail: the SQLite WAL exceeds it, and the server log does not.
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (40_000, 40_000))
        assert server.classify(key, PNG_BODY).is_success
        wait_until(lambda: server.http.get("/readyz").status_code == 503)
        server.process.terminate()
        assert server.process.wait(60) == 1
        [line] = [line for line in server.log.read_text().splitlines() if "usage counts" in line]
        [row] = json.loads(re.search(r"\[.*]", json.loads(line)["message"])[0])
        assert (row["account_id"], row["served"]) == (account, 1)
    with run_service(tmp_path) as server:
        assert server.classify(limited_key, PNG_BODY).json()["code"] == "quota_exceeded"
