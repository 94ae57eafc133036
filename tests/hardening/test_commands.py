import json
import re
from dataclasses import replace

import pytest
import timm
import torch
from torch import nn
from typer.testing import CliRunner

from service.cli import app
from service.errors import SetupError
from service.images.labeled_images import read_train_test_split
from service.images.preprocessing import Preprocessing
from service.inference.models.differentiable import DifferentiableModel
from service.inference.models.loading import load_model
from service.inference.models.metadata import ModelMetadata
from service.inference.models.saving import save_model
from service.inference.models.two_layer import convert_to_two_layer
from tests.support.service_client import run_service

PREPROCESSING = Preprocessing(16, 16, 1.0, "squash", "bilinear", (0.1, 0.2, 0.3), (0.5, 0.6, 0.7))
METADATA = ModelMetadata("", ['Eins "1"', "sept, é", "zero"], PREPROCESSING)
CPU = torch.device("cpu")


def invoke_cli(*arguments, model=""):
    """Return stdout if the command succeeds, and otherwise stderr."""
    variables = {"PROBEWALL_MODEL": str(model), "PROBEWALL_THREADS": "1"}
    result = CliRunner().invoke(app, map(str, arguments), env=variables, catch_exceptions=False)
    return result.stdout if result.exit_code == 0 else result.stderr


def parse_percentages(text):
    return [float(percentage) / 100 for percentage in re.findall(r"([\d.]+)%", text)]


def build_two_layer_network(activation=nn.ReLU):
    return nn.Sequential(nn.Flatten(), nn.Linear(768, 8), activation(), nn.Linear(8, 3, bias=False))


def test_hardened_timm_model_is_served_with_the_dataset_classes(dataset_directory, tmp_path):
    input_path, output_path = tmp_path / "input.safetensors", tmp_path / "new/hardened.safetensors"
    network = timm.create_model("test_resnet", num_classes=2)
    save_model(input_path, network, replace(METADATA, labels=["a", "b"]), "test_resnet")
    arguments = ("harden", dataset_directory, "--out", output_path)
    arguments += ("--epsilon", "25/255", "--steps", 2, "--epochs", 4)
    output = invoke_cli(*arguments, "--learning-rate", 0.005, model=input_path)
    clean_accuracy, pgd_accuracy = parse_percentages(output)
    assert clean_accuracy > 0.9 and clean_accuracy >= pgd_accuracy > 0.6
    with run_service(tmp_path, model=output_path) as service:
        image = next((dataset_directory / "sept, é").iterdir()).read_bytes()
        response = service.classify(service.create_account()[1], image, params={"top_k": 1}).json()
    assert response["predictions"][0]["label"] == "sept, é"
    with pytest.raises(SetupError, match="exists"):
        invoke_cli(*arguments, model=input_path)


def test_audit_confirms_robustness_of_a_hardened_exported_model(dataset_directory, tmp_path):
    input_path, output_path = tmp_path / "input.pt2", tmp_path / "hardened.pt2"
    save_model(input_path, build_two_layer_network(), METADATA)
    original_bytes = input_path.read_bytes()
    options = (dataset_directory, "--epsilon", 0.1)
    invoke_cli("harden", *options, "--out", output_path, "--attack", "fgsm", model=input_path)
    output = invoke_cli(
        "audit-model", *options, "--layers", "jpeg,pruning", "--json", model=output_path
    )
    undefended, defended = map(json.loads, output.splitlines())
    assert undefended["adaptive"] > 0.7 and defended["layers"] == "jpeg:75,pruning:4"
    assert input_path.read_bytes() == original_bytes
    table = invoke_cli(
        "audit-model", dataset_directory / "zero", "--images", 2, "--steps", 2, model=output_path
    )
    assert re.search(r"none +100.0%", table) and "total-variation" in table


def test_certified_training_gives_a_lower_bound_than_standard_training(dataset_directory, tmp_path):
    options = (dataset_directory, "--epsilon", 0.2)
    certified_path, standard_path = tmp_path / "certified.pt2", tmp_path / "standard.pt2"
    clean_error, pgd_error, certified_error = parse_percentages(
        invoke_cli("certify", *options, "--out", certified_path, "--size", 16, "--hidden", 8)
    )
    assert clean_error <= pgd_error <= certified_error < 0.4
    save_model(input_path := tmp_path / "input.pt2", build_two_layer_network(), METADATA)
    training_options = ("--out", standard_path, "--clean-weight", 1, "--epochs", 30)
    invoke_cli("harden", dataset_directory, *training_options, model=input_path)
    output = invoke_cli("certify", *options, model=standard_path)
    assert parse_percentages(output)[2] > certified_error + 0.2


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_two_layer_conversion_preserves_the_outputs(tmp_path, layout):
    path = tmp_path / "model.pt2"
    save_model(path, build_two_layer_network(), replace(METADATA, layout=layout))
    source, images = load_model(str(path)), torch.rand(4, 3, 16, 16)
    expected = DifferentiableModel(source, CPU)(images)
    assert torch.allclose(convert_to_two_layer(source)(images), expected, atol=1e-5)


def test_certify_rejects_an_unsupported_architecture(dataset_directory, tmp_path):
    save_model(path := tmp_path / "model.pt2", build_two_layer_network(nn.GELU), METADATA)
    with pytest.raises(SetupError, match="Flatten, Linear, ReLU and Linear"):
        invoke_cli("certify", dataset_directory, model=path)


def test_train_and_test_sets_are_disjoint(dataset_directory):
    train_set, test_set = read_train_test_split(dataset_directory, PREPROCESSING, 1e6, seed=0)
    assert set(test_set.class_names) == set(METADATA.labels)
    assert len(train_set.class_names) / len(test_set.class_names) == pytest.approx(4, abs=0.1)
    train_images = {image.numpy().tobytes() for image in train_set.levels}
    assert train_images.isdisjoint(image.numpy().tobytes() for image in test_set.levels)
    with pytest.raises(SetupError, match="at least 2 subdirectories"):
        read_train_test_split(dataset_directory / "zero", PREPROCESSING, 1e6, seed=0)


@pytest.mark.parametrize("epsilon", ["8", "0", "1/0", "much", "nan"])
def test_invalid_epsilon_is_rejected(dataset_directory, epsilon):
    assert "between 0 and 1" in invoke_cli("audit-model", dataset_directory, "--epsilon", epsilon)
