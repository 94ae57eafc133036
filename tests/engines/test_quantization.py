import numpy as np
import torch

from service.inference.engines.equalization import equalize_channels
from service.inference.engines.exports import convert_to_openvino
from service.inference.engines.openvino_engine import OpenVinoEngine
from service.inference.engines.quantization import _quantize_with_compensation, _quantize_with_nncf
from service.inference.engines.rounding import _round_with_compensation
from service.inference.models.loading import load_model
from tests.support.images import generate_distinct_images

IMAGES = list(generate_distinct_images(24, side=64))


def compute_outputs(model, images):
    engine = OpenVinoEngine(model, 1)
    return np.stack([engine.compute_outputs(image) for image in images])


def test_equalization_reduces_the_error_from_an_outlier_channel(write_model):
    torch.manual_seed(0)
    first, second = torch.nn.Conv2d(3, 16, 3), torch.nn.Conv2d(16, 3, 3)
    first.weight.data[0] *= 80
    second.weight.data[:, 0] /= 80
    layers = (first, torch.nn.ReLU(), torch.nn.MaxPool2d(2), second, torch.nn.AdaptiveMaxPool2d(1))
    settings = write_model("pt2", model=torch.nn.Sequential(*layers))
    model = convert_to_openvino(load_model(settings.model))
    calibration_set, test_set = IMAGES[:12], IMAGES[12:]
    expected = compute_outputs(model, test_set)
    equalized = equalize_channels(model, calibration_set)
    np.testing.assert_allclose(compute_outputs(equalized, test_set), expected, atol=1e-5)
    nncf_error, compensated_error = (
        np.median(np.abs(compute_outputs(quantize(model, calibration_set), test_set) - expected))
        for quantize in (_quantize_with_nncf, _quantize_with_compensation)
    )
    assert compensated_error < nncf_error / 2


def test_rounding_errors_cancel_on_correlated_inputs():
    torch.manual_seed(0)
    inputs = (torch.randn(1, 500) + 0.1 * torch.randn(40, 500)).double()
    levels = 126 * torch.rand(30, 40).double()
    rounded = _round_with_compensation(levels, inputs @ inputs.T, 126)
    torch.testing.assert_close(rounded, rounded.round().clamp(0, 126))
    assert ((rounded - levels) @ inputs).std() < ((levels.round() - levels) @ inputs).std() / 3
