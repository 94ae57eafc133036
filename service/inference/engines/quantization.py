"""Post-training int8 quantization, for `fast` precision on a CPU."""

import logging
from collections.abc import Sequence

import nncf
import numpy as np
import openvino as ov
from nncf.quantization.range_estimator import RangeEstimatorParametersSet

from defense.features.pixels import Floats, Pixels, to_levels
from service.inference.engines.equalization import equalize_channels
from service.inference.engines.openvino_engine import OpenVinoEngine
from service.inference.engines.rounding import round_weights

_COMPARED_OUTPUT_COUNT = 5


def quantize_model(model: ov.Model, images: Sequence[Pixels], thread_count: int) -> ov.Model:
    """Quantize with both methods, and return the model with the lower error on the top outputs.

    Args:
        model: The float32 export. It is not modified.
        images: The calibration set, on which the error is also measured.
    """
    nncf.set_log_level(logging.WARNING)

    def compute_outputs(candidate: ov.Model) -> Floats:
        engine = OpenVinoEngine(candidate, thread_count)
        return np.stack([engine.compute_outputs(image) for image in images])

    expected = compute_outputs(model)
    top_indexes = np.argsort(-expected)[:, :_COMPARED_OUTPUT_COUNT]

    def measure_error(candidate: ov.Model) -> float:
        errors = np.take_along_axis(compute_outputs(candidate) - expected, top_indexes, 1)
        return float(np.abs(errors).mean())

    methods = (_quantize_with_nncf, _quantize_with_compensation)
    return min((method(model, images) for method in methods), key=measure_error)


def _quantize_with_nncf(
    model: ov.Model,
    images: Sequence[Pixels],
    parameters: nncf.AdvancedQuantizationParameters | None = None,
) -> ov.Model:
    """Apply NNCF's algorithm, whose defaults suit depthwise networks such as EfficientNet."""
    dataset = nncf.Dataset(images, lambda image: to_levels(image)[None])
    return nncf.quantize(model, dataset, subset_size=len(images), advanced_parameters=parameters)


def _quantize_with_compensation(model: ov.Model, images: Sequence[Pixels]) -> ov.Model:
    """Add channel equalization and error-compensating rounding, which suit ResNet-like models."""
    parameters = nncf.AdvancedQuantizationParameters(
        # Equalized channels use their full range, so 8-bit weights overflow AVX2's accumulators.
        overflow_fix=nncf.OverflowFix.ENABLE,
        activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX,
        # Bias correction assumes round-to-nearest, which `round_weights` replaces.
        disable_bias_correction=True,
        backend_params={"compress_weights": False},
    )
    quantized = _quantize_with_nncf(equalize_channels(model, images), images, parameters)
    round_weights(quantized, images)
    return quantized
