import numpy as np
import pytest
import torch

from defense.hardening.layers import LAYER_SPECS, DefenseLayers
from service.errors import SetupError
from service.inference.classifier import create_classifier
from service.settings import Settings
from tests.support.images import encode_npy, generate_distinct_images, load_pixels
from tests.support.service_client import MODEL, run_service

TRANSFORMS = [name for name in LAYER_SPECS if name != "pruning"]
CPU = torch.device("cpu")


def convert_to_batch(image):
    return torch.from_numpy(image).permute(2, 0, 1)[None] / 255


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("shape", [(16, 16), (64, 45)])
def test_layer_preserves_the_image_and_matches_its_is_random_flag(name, shape):
    layers = DefenseLayers(name, generate_distinct_images(12, side=64), seed=0)
    image = convert_to_batch(load_pixels(side=64))[:, :, : shape[0], : shape[1]]
    first, *others = (layers.transform(image) for _ in range(4))
    assert first.shape == image.shape and 0 <= first.min() <= first.max() <= 1
    assert 0 < (first - image).abs().mean() < 0.15
    assert any(not torch.equal(first, other) for other in others) == layers.is_random


@pytest.mark.parametrize("name", ["jpeg", "total-variation"])
def test_layer_attenuates_a_small_perturbation(name):
    layers, image = DefenseLayers(name), convert_to_batch(load_pixels())
    noise = torch.randn(image.shape, generator=torch.manual_seed(0)).sign() * 4 / 255
    residual = layers.transform((image + noise).clamp(0, 1)) - layers.transform(image)
    assert (residual * noise).sum() < 0.5 * noise.square().sum()


def test_layers_are_applied_in_order():
    image = convert_to_batch(load_pixels())
    assert len(DefenseLayers("jpeg, bit-depth:2").transform(image).unique()) <= 4
    assert len(DefenseLayers("bit-depth:2, jpeg").transform(image).unique()) > 4


def test_quilting_uses_only_colors_from_the_clean_images():
    clean = [np.full((16, 16, 3), (200, 0, 0), np.uint8), np.zeros((16, 16, 3), np.uint8)]
    quilted = DefenseLayers("quilting", clean).transform(convert_to_batch(load_pixels()))
    assert quilted[:, 0].max() > 0.7 and quilted[:, 1:].max() == 0


@pytest.mark.parametrize("in_place", [False, True])
def test_pruning_keeps_large_activations_and_preserves_the_mean(in_place):
    activations = torch.tensor([0.1, 0.5, 1.0, 30.0, -1.0])
    pruned = activations.repeat(40_000, 1)
    with DefenseLayers("pruning:2", seed=0).create_pruning_context():
        if in_place:
            pruned.relu_()
        else:
            pruned = torch.nn.ReLU()(pruned)
    kept_fractions = (pruned > 0).float().mean(0)
    assert (
        kept_fractions[0] < 0.05 < kept_fractions[1] < kept_fractions[2] < 0.99 < kept_fractions[3]
    )
    assert torch.allclose(pruned.mean(0), activations.relu(), rtol=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": "blur"}, "'blur' is not one of crop"),
        ({"layers": "jpeg:0"}, "from 1 to 100"),
        ({"layers": "bit-depth:2.5"}, "an integer"),
        ({"layers": "crop:nan"}, "from 0.1 to 1"),
        ({"layers": "jpeg,jpeg"}, "twice"),
        ({"layers": "quilting"}, "PROBEWALL_QUILTING_DIR"),
        ({"layers": "pruning", "precision": "fast"}, "exact precision"),
    ],
)
def test_invalid_layers_setting_raises_a_specific_error(tmp_path, settings, message):
    with pytest.raises(SetupError, match=message):
        create_classifier(Settings(model=MODEL, data_dir=tmp_path, **settings), CPU)


def test_pruning_randomizes_the_scores_but_not_the_top_label(tmp_path):
    settings = Settings(model=MODEL, data_dir=tmp_path, layers="pruning:50")
    classifier = create_classifier(settings, CPU)
    first, second = (classifier.compute_scores(load_pixels("coffee.png")) for _ in range(2))
    assert first.argmax() == second.argmax() and not np.array_equal(first, second)


def test_layers_change_the_scores_and_run_after_the_detector(service, key, tmp_path):
    """A depth of one bit erases the probes, so a ban shows that detection ran first."""
    image = load_pixels()
    binarized = np.where(image > 127, 255, 0).astype(np.uint8)
    with run_service(tmp_path, layers="bit-depth:1") as defended_service:
        _, defended_key = defended_service.create_account()
        response = defended_service.classify(defended_key, encode_npy(image)).json()
        assert response == service.classify(key, encode_npy(binarized)).json()
        assert response != service.classify(key, encode_npy(image)).json()
        success_counts = [
            sum(
                "predictions" in result
                for result in server.send_probes(server.create_account()[1], 20, seed=91)
            )
            for server in (defended_service, service)
        ]
    assert success_counts[0] <= 8 and success_counts[1] <= 8
