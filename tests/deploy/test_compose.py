"""Validates compose.yaml and runs its services as local processes."""

import json
import re
import shutil
import subprocess

import httpx

from tests.deploy.compose import ROOT, LocalCompose, load_compose_config
from tests.support.images import encode_image, load_photo
from tests.support.processes import require_program
from tests.support.service_client import MODEL


def get_published_addresses(services):
    return {
        (name, port["host_ip"])
        for name, service in services.items()
        for port in service.get("ports", [])
    }


def test_only_the_api_is_published_and_only_on_loopback():
    assert get_published_addresses(load_compose_config()["services"]) == {("api", "127.0.0.1")}
    all_services = load_compose_config("-f", "docker/compose.gpu.yaml", "--profile", "*")[
        "services"
    ]
    assert get_published_addresses(all_services) == {("api", "127.0.0.1"), ("grafana", "127.0.0.1")}
    assert all_services["api"]["build"]["args"] == {"FORM": "gpu"}


def test_documented_gpu_setting_applies_to_every_profile(tmp_path):
    [line] = re.findall(r"COMPOSE_FILE=[\w./:]+", (ROOT / "docs/deployment.md").read_text())
    shutil.copy(ROOT / "compose.yaml", tmp_path)
    shutil.copytree(ROOT / "docker", tmp_path / "docker")
    (tmp_path / ".env").write_text(line)
    for profile in ("attack", "monitoring"):
        executable = require_program("docker-compose")
        command = [executable, "--profile", profile, "config", "--format", "json"]
        services = json.loads(subprocess.check_output(command, cwd=tmp_path))["services"]
        assert services["api"]["image"] == "probewall:gpu"


def test_services_support_account_creation_classification_attack_and_ban_listing(tmp_path):
    with LocalCompose(tmp_path, {"model": MODEL}) as compose:
        compose.start_services()
        key = compose.run_command("api", "probewall", "accounts", "create", "me").strip()
        with httpx.Client(base_url=compose.url, trust_env=False, timeout=60) as http:
            cat_image = encode_image(load_photo("chelsea.png"))
            headers = {"Authorization": f"Bearer {key}"}
            assert "cat" in http.post("/v1/classify", content=cat_image, headers=headers).text

            create_command = "probewall accounts create attacker --count 5 --max-top-k 1000"
            keys = compose.run_command("api", *create_command.split())
            attack_service = compose.services["attack"]
            compose.run_command(
                "attack", *attack_service["entrypoint"], *attack_service["command"], input=keys
            )
            report = json.loads(compose.run_command("attack", "cat", "/data/attack/report.json"))
            bans = json.loads(compose.run_command("api", "probewall", "bans", "list", "--json"))
            assert len(bans) == report["detections"] == report["accounts_used"] == 5

            # A second `compose up` must not regenerate the secrets.
            compose.run_command("secrets", *compose.services["secrets"]["command"])
            assert compose.run_command("api", "probewall", "bans", "list").count("ban_") == 5
            admin_token = compose.run_command("api", "cat", "/secrets/api/probewall_admin_token")
            metrics_token = compose.run_command("secrets", "cat", "/secrets/prometheus/token")
            for path, token in (("/admin/v1/bans", admin_token), ("/metrics", metrics_token)):
                assert http.get(path, headers={"Authorization": f"Bearer {token}"}).is_success
        assert not (tmp_path / "volumes/data/probewall.db").exists()
