"""Equalizes channel ranges between consecutive convolutions, without changing the outputs.

Int8 uses one scale for all channels of a tensor, so a few channels with a large range reduce the
precision of the others. Since relu(x / s) * s = relu(x), a channel can be divided by s in the
layer that produces it and multiplied by s in the layers that consume it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import openvino as ov
from numpy.typing import NDArray
from openvino import opset13

from defense.features.pixels import Floats, Pixels
from service.inference.engines.graphs import get_consumers, get_producer, iterate_activations

_MIN_RELATIVE_RANGE = 0.01
"""Bounds the scale of a channel that is inactive on the calibration images."""


class _ConvolutionBlock(NamedTuple):
    producer: ov.Node
    bias: ov.Node
    relu: ov.Node
    consumers: list[ov.Node]


def equalize_channels(model: ov.Model, images: Sequence[Pixels]) -> ov.Model:
    """Return a copy of `model` that is equalized for the activations of `images`."""
    model = model.clone()
    blocks = [block for node in model.get_ordered_ops() if (block := _match_block(node))]
    if not blocks:
        return model
    all_maxima = _measure_activation_maxima(model, blocks, images)
    for block, activation_maxima in zip(blocks, all_maxima, strict=True):
        weight_maxima = np.max(
            [np.abs(_get_weights(node)).max((0, 2, 3)) for node in block.consumers], axis=0
        )
        # The square root splits the range imbalance equally between activations and weights.
        scales = np.sqrt(_normalize_ranges(activation_maxima) / _normalize_ranges(weight_maxima))
        _scale_weights(block.producer, 1 / scales[:, None, None, None])
        _scale_weights(block.bias, 1 / scales[:, None, None])
        for consumer in block.consumers:
            _scale_weights(consumer, scales[:, None, None])
    return model


def _match_block(relu: ov.Node) -> _ConvolutionBlock | None:
    """Match convolution, bias, ReLU and optional max pooling, consumed only by convolutions."""
    if relu.get_type_name() != "Relu" or not _is_weighted_node(bias := get_producer(relu), "Add"):
        return None
    if not _is_weighted_node(producer := get_producer(bias), "Convolution"):
        return None
    consumers = get_consumers(relu)
    if len(consumers) == 1 and consumers[0].get_type_name() == "MaxPool":
        consumers = get_consumers(consumers[0])
    has_no_branches = len(get_consumers(producer)) == len(get_consumers(bias)) == 1
    if has_no_branches and all(_is_weighted_node(node, "Convolution") for node in consumers):
        return _ConvolutionBlock(producer, bias, relu, consumers)
    return None


def _measure_activation_maxima(
    model: ov.Model, blocks: Sequence[_ConvolutionBlock], images: Sequence[Pixels]
) -> list[Floats]:
    """Return, for each block, the maximum of each ReLU channel over `images`."""
    outputs = [opset13.reduce_max(block.relu, np.array([0, 2, 3])).output(0) for block in blocks]
    maxima_by_image = iterate_activations(model, outputs, images)
    return [np.max(maxima, axis=0) for maxima in zip(*maxima_by_image, strict=True)]


def _normalize_ranges(ranges: Floats) -> Floats:
    return np.asarray(np.maximum(ranges / (ranges.max() or 1), _MIN_RELATIVE_RANGE))


def _is_weighted_node(node: ov.Node, type_name: str) -> bool:
    """Whether `node` is of type `type_name` and its second input is a 4-D constant."""
    return bool(
        node.get_type_name() == type_name
        and get_producer(node, 1).get_type_name() == "Constant"
        and _get_weights(node).ndim == 4
    )


def _get_weights(node: ov.Node) -> Floats:
    return np.asarray(get_producer(node, 1).get_data())


def _scale_weights(node: ov.Node, factors: NDArray[np.floating]) -> None:
    weights = _get_weights(node)
    scaled = opset13.constant((weights * factors).astype(weights.dtype))
    node.input(1).replace_source_output(scaled.output(0))
