"""Runs `probewall serve` in a subprocess and provides an HTTP client for it."""

import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from service.demo.server import build_environment, run_server_process
from tests.support.images import encode_npy, generate_probes

MODEL = "mobilenetv3_small_100.lamb_in1k"
ADMIN_TOKEN = "admin-token-for-tests"
METRICS_TOKEN = "metrics-token-for-tests"
GATEWAY_TOKEN = "gateway-token-for-tests"


@dataclass
class ServiceClient:
    http: httpx.Client
    url: str
    settings: dict
    process: subprocess.Popen
    log: Path

    def call(self, method, path, token, headers=None, **options):
        headers = {"Authorization": f"Bearer {token}", **(headers or {})}
        return self.http.request(method, path, headers=headers, **options)

    def call_admin(self, method, path, **options):
        return self.call(method, f"/admin/v1{path}", ADMIN_TOKEN, **options)

    def create_account(self, **fields):
        account = self.call_admin("POST", "/accounts", json={"name": "test", **fields}).json()
        return account["id"], account["api_key"]

    def classify(self, key, content=None, path="/v1/classify", **options):
        return self.call("POST", path, key, content=content, **options)

    def read_metric(self, name, **labels):
        families = text_string_to_metric_families(self.call("GET", "/metrics", ADMIN_TOKEN).text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            sample.value
            for sample in samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def list_bans(self, account):
        response = self.call_admin("GET", "/bans", params={"state": "all", "q": account})
        return response.json()["items"]

    def list_audit_entries(self, account):
        return self.call_admin("GET", "/audit", params={"q": account}).json()["items"][::-1]

    def send_probes(self, key, count=64, seed=None):
        """Send `count` gradient-estimation probes in one batch and return the per-image results."""
        seed = int.from_bytes(key[-4:].encode()) if seed is None else seed
        body = encode_npy(np.stack(generate_probes(count, seed=seed)))
        return self.classify(key, body, "/v1/classify/batch").json()["results"]


@contextmanager
def run_service(data_directory, port=0, **settings):
    settings = {"model": MODEL, "data_dir": data_directory, "admin_token": ADMIN_TOKEN, **settings}
    with suppress(FileExistsError):  # All tests share one model export directory.
        (export_directory := data_directory.parent / "exports").mkdir(exist_ok=True)
        (data_directory / "models").symlink_to(export_directory)
    log_path = data_directory / f"server-{port}.log"
    with (
        run_server_process(settings, log_path, port) as server,
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as http,
    ):
        yield ServiceClient(http, server.url, settings, server.process, log_path)


def run_command(package, *arguments, **settings):
    return subprocess.run(
        [sys.executable, "-m", package, *map(str, arguments)],
        env=build_environment(settings),
        capture_output=True,
        text=True,
        timeout=400,
    )
