"""Rounds int8 weights so that their errors cancel on the calibration images, as GPTQ does.

Neighboring pixels are strongly correlated, so one weight can compensate for the rounding error of
another. This matters most in the first layers, whose errors propagate through the whole network.
"""

from collections.abc import Sequence

import numpy as np
import openvino as ov
import torch
from openvino import opset13

from defense.features.pixels import Pixels
from service.inference.engines.graphs import get_producer, iterate_activations

_MAX_FAN_IN = 1200
_PATCHES_PER_IMAGE = 200
_DAMPING = 0.01


def round_weights(model: ov.Model, images: Sequence[Pixels]) -> None:
    """Round the weights of each convolution with a small fan-in, in place.

    Args:
        model: Has float weights, each followed by the FakeQuantize node that defines its grid.
        images: The calibration set.
    """
    layers = [node for node in model.get_ordered_ops() if _is_roundable(node)]
    if not layers:
        return
    for layer, moments in zip(layers, _compute_second_moments(model, layers, images), strict=True):
        quantizer = get_producer(layer, 1)
        weights, low, high = (get_producer(quantizer, index).get_data() for index in range(3))
        max_level = quantizer.get_attributes()["levels"] - 1
        step_size = np.maximum((high - low) / max_level, np.finfo(np.float32).tiny)
        levels = torch.from_numpy((weights - low) / step_size).flatten(1).double()
        rounded_levels = _round_with_compensation(levels, moments, max_level)
        rounded = rounded_levels.reshape(weights.shape).numpy() * step_size + low
        constant = opset13.constant(rounded.astype(weights.dtype))
        quantizer.input(0).replace_source_output(constant.output(0))


def _round_with_compensation(
    levels: torch.Tensor, moments: torch.Tensor, max_level: int
) -> torch.Tensor:
    """Round columns by descending input energy, propagating each error to the remaining ones."""
    order = moments.diagonal().argsort(descending=True)
    levels, moments = levels[:, order], moments[order][:, order]
    moments.diagonal().add_(_DAMPING * moments.diagonal().mean() + 1e-12)
    cholesky_factor = torch.linalg.cholesky(torch.linalg.inv(moments), upper=True)
    for column, coefficients in enumerate(cholesky_factor):
        error = levels[:, column] - levels[:, column].round().clamp(0, max_level)
        levels[:, column:] -= torch.outer(error, coefficients[column:] / coefficients[column])
    return levels[:, order.argsort()]


def _compute_second_moments(
    model: ov.Model, layers: Sequence[ov.Node], images: Sequence[Pixels]
) -> list[torch.Tensor]:
    """Return, for each layer, the Gram matrix of a random sample of its input patches."""
    kernel_shapes = [list(layer.input_value(1).get_shape()) for layer in layers]
    fan_ins = [int(np.prod(shape[1:])) for shape in kernel_shapes]
    moments = [torch.zeros(fan_in, fan_in, dtype=torch.float64) for fan_in in fan_ins]
    generator = torch.Generator().manual_seed(0)
    layer_inputs = [layer.input_value(0) for layer in layers]
    for activations in iterate_activations(model, layer_inputs, images):
        for matrix, shape, activation in zip(moments, kernel_shapes, activations, strict=True):
            inputs, kernel_size = torch.from_numpy(activation), tuple(shape[2:])
            padding = tuple(side // 2 for side in kernel_size)
            patches = torch.nn.functional.unfold(inputs, kernel_size, padding=padding)[0]
            indexes = torch.randperm(patches.shape[1], generator=generator)[:_PATCHES_PER_IMAGE]
            sample = patches[:, indexes]
            matrix += sample @ sample.T
    return moments


def _is_roundable(node: ov.Node) -> bool:
    if node.get_type_name() != "Convolution":
        return False
    if (quantizer := get_producer(node, 1)).get_type_name() != "FakeQuantize":
        return False
    shape = list(node.input_value(1).get_shape())
    has_small_fan_in = len(shape) == 4 and np.prod(shape[1:]) <= _MAX_FAN_IN
    return bool(has_small_fan_in and get_producer(quantizer).get_type_name() == "Constant")
