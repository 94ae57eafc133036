"""Runs the deploy/nginx configurations in nginx against a check-only deployment."""

import getpass
import hashlib
import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import httpx
import numpy as np
import pytest

from service.demo.benign_traffic import generate_video_frames
from tests.support.images import (
    encode_image,
    encode_npy,
    generate_distinct_images,
    generate_probes,
    load_photo,
    load_pixels,
)
from tests.support.processes import (
    ServerProgram,
    find_free_port,
    require_file,
    require_program,
    run_mock_server,
    wait_until,
)
from tests.support.service_client import GATEWAY_TOKEN, run_service

CONFIG_DIRECTORY = Path(__file__).parents[2] / "deploy/nginx"
NJS_MODULE_PATH = "/usr/lib/nginx/modules/ngx_http_js_module.so"
LARGE_BODY = encode_image(load_photo().resize((1500, 1000)), "BMP")
"""Exceeds `client_body_buffer_size`, so nginx buffers it in a temporary file."""


class MockApiHandler(BaseHTTPRequestHandler):
    """Mocks the operator's API. Echoes the request's path, body digest and action header."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        digest = hashlib.sha256(body).hexdigest()
        received = [self.path, digest, self.headers["X-Probewall-Action"]]
        self.send_response(201)
        self.send_header("X-Seen-Host", self.headers["Host"])
        self.end_headers()
        self.wfile.write(json.dumps(received).encode())

    def do_OPTIONS(self):
        self.send_response(204)
        self.send_header("X-Seen-Length", self.headers.get("Content-Length", "0"))
        self.end_headers()

    def log_message(self, *_):
        pass


def is_forwarded(response, body, action=None):
    """Return whether the mock API received `body`, `action` and the original path and Host."""
    expected = ["/predict?top=3", hashlib.sha256(body).hexdigest(), action]
    is_host_preserved = response.headers["X-Seen-Host"] == response.request.headers["Host"]
    return (response.status_code, response.json(), is_host_preserved) == (201, expected, True)


@pytest.fixture(scope="module")
def check_service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("check_only")
    manifest = directory / "manifest.toml"
    manifest.write_text("size = 224\nresize = 224\n")
    settings = {"model": manifest, "check_only": True, "gateway_token": GATEWAY_TOKEN}
    with run_service(directory, **settings) as service:
        yield service


@contextmanager
def run_nginx(directory, config_name, probewall_port):
    """Run nginx with `config_name`.conf, and yield a function that sends a request to it.

    The keys FIRST and SECOND map to the accounts `first-<config_name>` and `second-<config_name>`.
    """
    executable = require_program("nginx", "/usr/sbin:/usr/local/sbin:/usr/bin")
    port = find_free_port()
    modules = f"load_module {require_file(NJS_MODULE_PATH)};" if config_name == "enforce" else ""
    with run_mock_server(MockApiHandler) as api:
        replacements = {
            ":9000": f":{api.server_port}",
            ":8000": f":{probewall_port}",
            "listen 8080": f"listen 127.0.0.1:{port}",
            "GATEWAY_TOKEN": GATEWAY_TOKEN,
            "-customer": f"-{config_name}",
        }
        for file in CONFIG_DIRECTORY.iterdir():
            text = file.read_text()
            for replacement in replacements.items():
                text = text.replace(*replacement)
            (directory / file.name).write_text(text)
        temp_path_names = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (directory / "nginx.conf").write_text(
            f"{modules} user {getpass.getuser()}; daemon off; pid pid; events {{}} http {{"
            + "".join(f"{name}_temp_path {name};" for name in temp_path_names)
            + f"access_log off; include common.conf; include {config_name}.conf; }}"
        )
        command = [executable, "-p", directory, "-c", directory / "nginx.conf", "-e", "stderr"]
        with (
            ServerProgram(command, port, url := f"http://127.0.0.1:{port}"),
            httpx.Client(base_url=url, trust_env=False, timeout=60) as http,
        ):
            yield lambda key, body, method="POST": http.request(
                method,
                "/predict?top=3",
                content=body,
                headers={"Authorization": f"Bearer {key}_KEY"},
            )


def test_mirror_config_forwards_unchanged_and_records_a_shadow_ban(check_service, tmp_path):
    check_service.call_admin("PUT", "/mode", json={"mode": "shadow"})
    with run_nginx(tmp_path, "mirror", check_service.http.base_url.port) as send_request:
        for image, probe in zip(generate_distinct_images(10), generate_probes(10), strict=True):
            benign_body, probe_body = encode_image(image, "JPEG"), encode_image(probe)
            assert is_forwarded(send_request("FIRST", benign_body), benign_body)
            assert is_forwarded(send_request("SECOND", probe_body), probe_body)
        assert is_forwarded(send_request("FIRST", LARGE_BODY), LARGE_BODY)
        assert is_forwarded(send_request("FIRST", b"no image"), b"no image")
        wait_until(lambda: check_service.list_bans("second-mirror"))
    assert [ban["state"] for ban in check_service.list_bans("second-mirror")] == ["shadow"]
    assert check_service.list_bans("first-mirror") == []


def test_enforce_config_blocks_an_attacker_before_the_api(check_service, tmp_path):
    check_service.call_admin("PUT", "/mode", json={"mode": "enforce"})
    with run_nginx(tmp_path, "enforce", check_service.http.base_url.port) as send_request:
        probes = generate_probes(8, seed=1)
        responses = [send_request("SECOND", encode_image(probe)) for probe in probes]
        assert (responses[-1].status_code, responses[-1].json()["code"]) == (403, "account_banned")
        assert send_request("SECOND", LARGE_BODY).status_code == 403
        for body in (encode_image(load_pixels(), "JPEG"), LARGE_BODY):
            assert is_forwarded(send_request("FIRST", body), body, "allow")
        assert send_request("FIRST", b"no image").json()["code"] == "unsupported_format"
        assert send_request("NO", LARGE_BODY).status_code == 401


@pytest.mark.parametrize(("config_name", "expected_status"), [("mirror", 201), ("enforce", 503)])
def test_only_the_enforce_config_fails_closed_when_probewall_is_down(
    tmp_path, config_name, expected_status
):
    with run_nginx(tmp_path, config_name, find_free_port()) as send_request:
        assert send_request("FIRST", LARGE_BODY).status_code == expected_status


def test_cors_preflight_is_forwarded_without_credentials_or_a_body(tmp_path):
    with run_nginx(tmp_path, "enforce", find_free_port()) as send_request:
        response = send_request("NO", b"an unchecked image", "OPTIONS")
    assert (response.status_code, response.headers["X-Seen-Length"]) == (204, "0")


def test_check_returns_allow_for_an_account_exempt_from_rounding(check_service):
    check_service.call_admin("PUT", "/mode", json={"mode": "enforce"})
    headers = {"X-Probewall-Account": "camera"}

    def get_check_action(frame):
        response = check_service.classify(GATEWAY_TOKEN, frame, "/v1/check", headers=headers)
        return response.json()["action"]

    frames = generate_video_frames(np.random.default_rng(0))
    assert [get_check_action(next(frames)) for _ in range(12)][-1] == "watch"
    response = check_service.call_admin("GET", "/accounts", params={"q": "camera"})
    [account] = response.json()["items"]
    check_service.call_admin("PATCH", f"/accounts/{account['id']}", json={"rounding": False})
    assert get_check_action(next(frames)) == "allow"


def test_check_only_deployment_returns_404_for_classification(check_service):
    headers = {"X-Probewall-Account": "anyone"}
    body = encode_npy(load_pixels())
    for path in ("/v1/classify", "/v1/classify/batch", "/v2/models/default/infer"):
        response = check_service.classify(GATEWAY_TOKEN, body, path, headers=headers)
        assert (response.status_code, response.json()["code"]) == (404, "check_only")
    assert check_service.http.get("/readyz").status_code == 200
