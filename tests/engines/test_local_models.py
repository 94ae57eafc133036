import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from service.errors import SetupError
from service.inference.classifier import Classifier
from service.inference.engines.exports import get_export_path
from service.inference.engines.factory import create_engine
from service.inference.models.loading import load_model
from tests.support.images import encode_image, encode_npy, generate_distinct_images
from tests.support.service_client import run_command, run_service


def build_classifier(settings):
    source = load_model(settings.model)
    return Classifier(source.metadata, create_engine(source, settings, torch.device("cpu")))


def get_float32_export_path(settings):
    return get_export_path(settings.data_dir, load_model(settings.model), "exact")


class ChannelsLastModel(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, batch):
        return self.network(batch.permute(0, 3, 1, 2))


class UnconvertibleModel(ChannelsLastModel):
    def forward(self, batch):
        return torch.special.erfcx(self.network(batch))


@pytest.mark.parametrize(
    ("suffix", "batch_size"), [("safetensors", 1), ("pt2", 1), ("pt2", 2), ("onnx", 1)]
)
def test_each_model_format_matches_torch(write_model, image, expected_logits, suffix, batch_size):
    settings = write_model(suffix, shape=(batch_size, 3, 64, 64))
    uncached = build_classifier(settings)
    export_mtime = get_float32_export_path(settings).stat().st_mtime_ns
    for classifier in (uncached, build_classifier(settings)):
        assert classifier.engine.name == "OpenVINO"
        for in_flight_count in (1, 100):
            scores = classifier.compute_scores(image, in_flight_count)
            np.testing.assert_allclose(scores, expected_logits.softmax(0), atol=1e-5)
    assert get_float32_export_path(settings).stat().st_mtime_ns == export_mtime
    assert (uncached.metadata.version, uncached.metadata.preprocessing.resize) == ("7", (73, 73))


def test_sigmoid_activation_and_nhwc_layout(write_model, network, image, expected_logits):
    replacement = ('"softmax"', '"sigmoid"\nlayout = "NHWC"')
    settings = write_model("pt2", replacement, ChannelsLastModel(network), (1, 64, 64, 3))
    classifier = build_classifier(settings)
    assert classifier.engine.name == "OpenVINO"
    scores = classifier.compute_scores(image)
    np.testing.assert_allclose(scores, expected_logits.sigmoid(), atol=1e-5)


def test_labels_are_read_from_a_file(write_model, tmp_path):
    (tmp_path / "labels.txt").write_bytes("one\r\ntwo \r\ndrei ü\r\n\r\n".encode("utf-8-sig"))
    settings = write_model(replacement=('["ant", "bee", "Käfer"]', '"labels.txt"'))
    assert load_model(settings.model).metadata.labels == ["one", "two", "drei ü"]


def test_stale_or_corrupt_export_is_regenerated(
    write_model, network, image, expected_logits, caplog
):
    modified_network = copy.deepcopy(network)
    modified_network.fc.bias.data += torch.tensor([1.0, 0, 0])
    build_classifier(settings := write_model(model=modified_network))
    stale_export = get_float32_export_path(settings).read_bytes()
    for content in (stale_export, stale_export[:1000]):
        get_float32_export_path(settings := write_model()).write_bytes(content)
        scores = build_classifier(settings).compute_scores(image)
        np.testing.assert_allclose(scores, expected_logits.softmax(0), atol=1e-5)
    assert caplog.text.count("Regenerating the invalid export") == 2


def test_unconvertible_model_falls_back_to_torch(
    write_model, network, image, expected_logits, caplog
):
    classifier = build_classifier(write_model("pt2", model=UnconvertibleModel(network)))
    assert classifier.engine.name == "torch on cpu"
    assert "OpenVINO cannot" in caplog.text
    expected = torch.special.erfcx(expected_logits).softmax(0)
    np.testing.assert_allclose(classifier.compute_scores(image), expected, 1e-4)


@pytest.mark.parametrize(
    ("suffix", "replacement", "message"),
    [
        ("safetensors", ("mean =", "maen ="), "maen"),
        ("safetensors", ("0.2,", "0,"), "std"),
        ("safetensors", ("73", "50"), r"`resize` \(50\) must be at least `size` \(64\)"),
        ("safetensors", ("size = 64", "size ="), "Cannot read"),
        ("safetensors", ("architecture", "name"), "architecture"),
        ("safetensors", ('"ant", ', ""), "size mismatch"),
        ("safetensors", ('"softmax"', '"none"'), "outside 0..1"),
        ("pt2", ('"ant", ', ""), "3 scores but has 2 labels"),
        ("pt2", ("size = 64", "size = 32"), "32x32"),
    ],
)
def test_invalid_manifest_raises_a_specific_error(write_model, suffix, replacement, message):
    with pytest.raises(SetupError, match=message):
        build_classifier(write_model(suffix, replacement))


@pytest.mark.parametrize(
    ("last_layer", "message"),
    [(torch.nn.Softmax(1), "already applies softmax"), (torch.nn.RReLU(1, 9), "eval mode")],
)
def test_model_with_invalid_outputs_is_rejected(write_model, network, last_layer, message):
    model = torch.nn.Sequential(network, torch.nn.Threshold(0, -1), last_layer)
    with pytest.raises(SetupError, match=message):
        build_classifier(write_model("pt2", model=model))


@pytest.mark.parametrize("suffix", ["safetensors", "pt2", "onnx"])
def test_corrupt_or_missing_model_file_is_reported(write_model, suffix):
    path = Path((settings := write_model()).model).with_suffix(f".{suffix}")
    settings = settings.model_copy(update={"model": str(path)})
    path.write_bytes(b"junk")
    with pytest.raises(SetupError, match="my insects"):
        build_classifier(settings)
    path.unlink()
    with pytest.raises(SetupError, match=r"file .* not found"):
        build_classifier(settings)


def test_optimize_builds_the_model_for_fast_precision(
    write_model, tmp_path, image, expected_logits
):
    settings = write_model(precision="fast")
    with pytest.raises(SetupError, match="probewall optimize"):
        build_classifier(settings)
    (directory := tmp_path / "images").mkdir()
    for index, sample in enumerate([*generate_distinct_images(20), *generate_distinct_images(5)]):
        (directory / f"{index}.png").write_bytes(encode_image(sample))
    result = run_command(
        "service", "optimize", directory, model=settings.model, data_dir=settings.data_dir
    )
    assert "of 10 other images" in result.stdout, result.stderr

    with run_service(settings.data_dir, model=settings.model, precision="fast") as service:
        _, key = service.create_account()
        assert service.call("GET", "/v1/model", key).json()["precision"] == "fast"
        assert service.http.get("/v2/models/my insects/versions/7/ready").is_success
        predictions = service.classify(key, encode_npy(image)).json()["predictions"]
    scores = {prediction["label"]: prediction["score"] for prediction in predictions}
    actual = [scores[label] for label in ("ant", "bee", "Käfer")]
    assert 1e-6 < np.abs(actual - expected_logits.softmax(0).numpy()).max() < 0.05


def test_engines_do_not_import_telemetry():
    script = (
        "import sys, service.inference.engines.quantization, service.inference.engines.cpu;"
        "import service.offline.optimization;"
        "print([name for name, module in sys.modules.items()"
        " if module and name.startswith('openvino_telemetry')])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr
