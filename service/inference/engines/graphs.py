"""Traverses and evaluates the graph of an OpenVINO model."""

from collections.abc import Iterator, Sequence

import openvino as ov
from openvino import opset13

from defense.features.pixels import Floats, Pixels, to_levels


def get_producer(node: ov.Node, input_index: int = 0) -> ov.Node:
    """Return the node whose output is connected to input `input_index` of `node`."""
    return node.input_value(input_index).get_node()


def get_consumers(node: ov.Node) -> list[ov.Node]:
    """Return the nodes that are connected to the first output of `node`."""
    return [port.get_node() for port in node.output(0).get_target_inputs()]


def iterate_activations(
    model: ov.Model, outputs: Sequence[ov.Output], images: Sequence[Pixels]
) -> Iterator[list[Floats]]:
    """Yield, for each image, the values of the intermediate `outputs` of `model`."""
    subgraph = ov.Model(list(map(opset13.result, outputs)), model.get_parameters()).clone()
    compiled = ov.Core().compile_model(subgraph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for image in images:
        results = compiled(to_levels(image)[None])
        yield [results[output] for output in compiled.outputs]
