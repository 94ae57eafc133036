"""`audit` and `evade`, against a server with a three-class linear model and a non-square input."""

import json
import re
from itertools import count

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from attack_client.api import ModelMetadata, Preprocessing
from attack_client.audit import scenarios
from attack_client.audit.public_copy import has_public_copy
from attack_client.cli import app
from attack_client.errors import AttackError
from attack_client.evasion.images import list_bundled_photos
from tests.support.browser import chromium
from tests.support.service_client import MODEL, run_service

MODEL_NAME = "<i>insects"
MANIFEST = f"""
name = "{MODEL_NAME}"
labels = ["ant", "bee", "wasp"]
size = [48, 64]
resize = 54
mean = [0.5, 0.5, 0.5]
std = [0.25, 0.25, 0.25]
activation = "softmax"
"""
MODEL_GRAPH = """
<ir_version: 10, opset_import: ["" : 18]>
linear (float[N, 3, 48, 64] images) => (float[N, 3] logits) {
    pooled = AveragePool <kernel_shape = [4, 4], strides = [4, 4]> (images)
    features = Flatten (pooled)
    logits = MatMul (features, weights)
}
"""
MAX_QUERIES = 6500


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audited")
    model = onnx.parser.parse_model(MODEL_GRAPH)
    weights = np.random.default_rng(0).normal(0, 0.05, (3 * 12 * 16, 3)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, directory / "insects.onnx")
    (directory / "insects.toml").write_text(MANIFEST)
    with run_service(directory, model=directory / "insects.onnx") as running_service:
        yield running_service


@pytest.fixture
def write_keys(service, tmp_path):
    """Return a function that creates accounts, and returns the path of their key file."""
    file_numbers = count()

    def write_key_file(key_count, **grants):
        path = tmp_path / f"keys-{next(file_numbers)}.txt"
        path.write_text("\n".join(service.create_account(**grants)[1] for _ in range(key_count)))
        return path

    return write_key_file


def invoke_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_audit(service, tmp_path, key_file, *options):
    common_options = ["--max-queries", MAX_QUERIES, "--out", tmp_path / "audit.html"]
    return invoke_cli("audit", service.url, "--keys", key_file, *common_options, *options)


def test_audit_compares_each_attack_with_its_control(service, tmp_path, write_keys):
    control_options = ("--control-keys", write_keys(1, mode="off"))
    output = run_audit(service, tmp_path, write_keys(9), *control_options)
    assert output.startswith("Verdict. Of 8 attacks: ")
    assert re.search(r"Evasion by sign search: .*\n.*\n +Without the defense: 100% ", output)
    assert "not tested" not in output
    assert "not measured" not in output
    assert re.search(r"The paper's attack: .* ran out of accounts", output)
    with chromium() as browser:
        page, requested_urls = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto((tmp_path / "audit.html").as_uri())
        expect(page.locator("tbody tr")).to_have_count(8)
        expect(page.locator("tbody tr", has_text="paper's attack")).to_contain_text("1 banned")
        text = page.locator("body").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert len(requested_urls) == 1
    assert f"The model is {MODEL_NAME}," in text
    assert "with 3 classes" in text
    totals = re.search(
        r"sent (\d+) queries from (\d+) defended .* (\d+) from", text.replace(",", "")
    )
    defended_queries, account_count, control_queries = map(int, totals.groups())
    assert defended_queries + control_queries <= MAX_QUERIES
    assert account_count == 9


@pytest.mark.parametrize("has_control", [False, True])
def test_audit_without_a_valid_control_never_credits_the_defense(
    service, tmp_path, write_keys, monkeypatch, has_control
):
    [paper_scenario] = [s for s in scenarios.SCENARIOS if s.name == "The paper's attack"]
    monkeypatch.setattr(scenarios, "SCENARIOS", [paper_scenario])
    options = ("--control-keys", write_keys(1)) if has_control else ()
    output = run_audit(service, tmp_path, write_keys(1), "--max-queries", 400, *options)
    assert ("not a valid control" if has_control else "There was no control account") in output
    assert "probewall accounts create control --mode off" in output
    assert "The paper's attack: inconclusive." in output
    assert "Without the defense: not measured" in output


def test_audit_counts_only_usable_keys(service, tmp_path, write_keys):
    key_file = write_keys(8)
    key_file.write_text(f"{key_file.read_text()}\nunknown-key")
    with pytest.raises(AttackError, match=r"at least 9 accounts, .* provide 8 "):
        run_audit(service, tmp_path, key_file)


def test_audit_rejects_unsuitable_control_keys(service, tmp_path, write_keys):
    key_file = write_keys(1)
    (tmp_path / "unknown.txt").write_text("unknown-key")
    for control_file, message in [
        (key_file, "a key in common"),
        (tmp_path / "unknown.txt", "unknown or banned"),
        (write_keys(1, mode="off", max_top_k=1), "max_top_k below"),
    ]:
        with pytest.raises(AttackError, match=message):
            run_audit(service, tmp_path, key_file, "--control-keys", control_file)


@pytest.mark.parametrize(
    ("name", "label_count", "expected"),
    [(MODEL, 1000, True), (MODEL, 3, False), ("resnet18.private", 1000, False)],
)
def test_public_copy_must_match_the_served_model(name, label_count, expected):
    model = ModelMetadata(name, (224, 224), Preprocessing((256, 256)), [""] * label_count, 5, 24)
    assert has_public_copy(model) is expected


def test_evade_writes_files_that_the_service_misclassifies(service, tmp_path, write_keys):
    key_file = write_keys(1, mode="off")
    options = ("--keys", key_file, "--out", tmp_path, "--max-queries-per-image", 100)
    invoke_cli("evade", service.url, *list_bundled_photos()[:3], *options, "--epsilon", 16)
    report = json.loads((tmp_path / "report.json").read_text())
    successes = [image for image in report["images"] if image["adversarial_file"]]
    assert report["success_count"] == len(successes) > 0
    assert report["queries"] == sum(image["queries"] for image in report["images"])
    for image in successes:
        content = (tmp_path / image["adversarial_file"]).read_bytes()
        label = service.classify(key_file.read_text(), content).json()["predictions"][0]["label"]
        assert label == image["adversarial_label"]["label"] != image["original_label"]["label"]
