"""Validates the Kubernetes manifests, Prometheus alerts and Grafana dashboard."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from service.db.database import Database
from service.settings import SECRETS_VARIABLE, Settings
from tests.deploy.compose import ROOT
from tests.support.images import encode_npy, load_pixels
from tests.support.processes import require_program
from tests.support.service_client import METRICS_TOKEN


def run_tool(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("variant", ["base", "gpu"])
def test_kubernetes_manifests_build_and_match_the_schemas(variant, tmp_path):
    manifests = run_tool(require_program("kubectl"), "kustomize", f"deploy/kubernetes/{variant}")
    (tmp_path / "built.yaml").write_text(manifests)
    validator = Path(sys.executable).with_name("kubernetes-validate")
    assert run_tool(validator, "--strict", tmp_path / "built.yaml").count(" passed ") == 6

    resources_by_kind = {resource["kind"]: resource for resource in yaml.safe_load_all(manifests)}
    [container] = resources_by_kind["Deployment"]["spec"]["template"]["spec"]["containers"]
    variables = {
        *resources_by_kind["ConfigMap"]["data"],
        *(variable["name"] for variable in container["env"]),
    }
    settings = {f"PROBEWALL_{name.upper()}" for name in Settings.model_fields}
    assert variables - settings == {SECRETS_VARIABLE}
    tag_suffix = "-gpu" if variant == "gpu" else ""
    assert container["image"] == f"probewall:{version('probewall')}{tag_suffix}"
    assert ("nvidia.com/gpu" in container["resources"]["limits"]) == (variant == "gpu")


def test_gpu_overlay_inherits_the_base_image_name_and_tag(tmp_path):
    shutil.copytree(ROOT / "deploy/kubernetes", tmp_path, dirs_exist_ok=True)
    kustomization = yaml.safe_load((path := tmp_path / "base/kustomization.yaml").read_text())
    kustomization["images"][0] |= {"newName": "registry.example:5000/ml-team/api", "newTag": "1-a"}
    path.write_text(yaml.dump(kustomization))
    manifests = run_tool(require_program("kubectl"), "kustomize", tmp_path / "gpu")
    images = re.findall(r"image: (\S+)", manifests)
    assert images == ["registry.example:5000/ml-team/api:1-a-gpu"] * 2


def test_max_replicas_during_rollout_fit_the_postgresql_connection_limit(postgres_url, tmp_path):
    autoscaler = yaml.safe_load((ROOT / "deploy/kubernetes/base/autoscaler.yaml").read_text())
    settings = Settings(data_dir=tmp_path, database_url=postgres_url)
    with closing(Database(settings)) as database, ExitStack() as stack:
        connections = []
        with pytest.raises(PoolTimeoutError):
            while True:
                connections.append(stack.enter_context(database.engine.connect()))
    # One pod is starting and two are terminating. PostgreSQL reserves 3 of its 100 connections.
    assert (autoscaler["spec"]["maxReplicas"] + 3) * len(connections) <= 97


def test_alerts_fire_on_faults_and_not_on_a_healthy_service():
    output = run_tool(require_program("promtool"), "test", "rules", "tests/deploy/alerts_test.yaml")
    assert "SUCCESS" in output
    run_tool("promtool", "check", "config", "--syntax-only", "docker/prometheus.yaml")


def test_dashboard_and_alerts_query_only_exported_metrics(service, tmp_path):
    panels = json.loads((ROOT / "deploy/grafana/probewall.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    expressions = [query.replace("$__rate_interval", "5m") for query in queries]
    rules = [{"record": "panel", "expr": expression} for expression in expressions]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    run_tool(require_program("promtool"), "check", "rules", "--lint=none", tmp_path / "rules")

    service.http.get("/healthz")
    service.classify(service.create_account()[1], encode_npy(load_pixels()))
    exposition = service.call("GET", "/metrics", METRICS_TOKEN).text
    run_tool("promtool", "check", "metrics", input=exposition)
    query_text = " ".join([*queries, (ROOT / "deploy/prometheus/alerts.yaml").read_text()])
    metric_names = set(re.findall(r"\b(?:probewall|process)_\w+", query_text))
    assert len(metric_names) > 8
    assert metric_names <= set(re.findall(r"^\w+", exposition, re.MULTILINE))
