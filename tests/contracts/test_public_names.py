"""Public names that clients depend on. UPDATE_SNAPSHOTS=1 rewrites the snapshots."""

import inspect
import json
import os
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.main import get_command

import defense
from attack_client.cli import app as attack_app
from service.cli import app as service_app
from service.settings import Settings
from tests.support.images import encode_npy, load_pixels
from tests.support.service_client import METRICS_TOKEN

SNAPSHOTS = Path(__file__).with_name("snapshots")
DOCUMENTED_METHODS = ("check", "forget", "with_profile", "load")


def assert_matches_snapshot(name, value):
    path, value = SNAPSHOTS / f"{name}.json", json.loads(json.dumps(value, default=str))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(json.dumps(value, indent=1, sort_keys=True) + "\n")
    assert value == json.loads(path.read_text())


def remove_descriptions(node):
    if isinstance(node, dict):
        return {
            key: remove_descriptions(value)
            for key, value in node.items()
            if not (key == "description" and isinstance(value, str))
        }
    return list(map(remove_descriptions, node)) if isinstance(node, list) else node


def describe_commands(command, path):
    """Map each command line to its arguments, in order, and its options, with their defaults."""
    arguments = [
        parameter for parameter in command.params if parameter.param_type_name == "argument"
    ]
    description = {
        path: [
            f"argument required={parameter.required} nargs={parameter.nargs}"
            for parameter in arguments
        ]
        + sorted(
            f"{'/'.join(parameter.opts + parameter.secondary_opts)} default={parameter.default}"
            for parameter in command.params
            if parameter not in arguments
        )
    }
    for name, child in getattr(command, "commands", {}).items():
        description |= describe_commands(child, f"{path} {name}")
    return description


def list_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [f"{parameter.name} ({parameter.kind.description})" for parameter in parameters]


def test_openapi_document_matches_snapshot(service):
    document = remove_descriptions(service.http.get("/openapi.json").json())
    del document["info"]["version"]
    assert_matches_snapshot("openapi", document)


def test_metrics_match_snapshot(service, key):
    service.classify(key, encode_npy(load_pixels()))
    families = text_string_to_metric_families(service.call("GET", "/metrics", METRICS_TOKEN).text)
    description = {
        family.name: [
            family.type,
            *sorted({name for sample in family.samples for name in sample.labels}),
        ]
        for family in families
        if family.name.startswith("probewall_")
    }
    assert_matches_snapshot("metrics", description)


@pytest.mark.parametrize(
    ("program", "app"), [("probewall", service_app), ("probewall-attack", attack_app)]
)
def test_commands_match_snapshot(program, app):
    assert_matches_snapshot(program, describe_commands(get_command(app), program))


def test_settings_match_snapshot():
    assert_matches_snapshot("settings", sorted(Settings.model_fields))


def test_library_api_matches_snapshot():
    description = {}
    for name in defense.__all__:
        value = getattr(defense, name)
        has_signature = callable(value) and not name.endswith("Error")
        description[name] = list_parameters(value) if has_signature else None
        for method in DOCUMENTED_METHODS:
            if hasattr(value, method):
                description[f"{name}.{method}"] = list_parameters(getattr(value, method))
    assert defense.Verdict().answer
    assert_matches_snapshot("library", description)
