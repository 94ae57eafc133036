"""Extracts a two-layer network from a saved model, for certification."""

import torch
from torch.export import ExportedProgram

from defense.hardening.two_layer import TwoLayerNetwork
from service.errors import SetupError
from service.inference.models.loading import SourceModel

_SHAPE_OPERATORS = {"flatten", "view", "reshape", "sym_size"}


def convert_to_two_layer(source: SourceModel) -> TwoLayerNetwork:
    """Return an equivalent network on images in 0..1, with normalization folded into layer one.

    Raises:
        SetupError: `source` is not an exported Flatten, Linear, ReLU, Linear network.
    """
    metadata, program = source.metadata, source.network
    preprocessing = metadata.preprocessing
    unsupported_error = SetupError(
        f"{metadata.name} cannot be certified: the bound requires a .pt2 file of Flatten, Linear, "
        "ReLU and Linear with at least 2 outputs. To train one, pass --out."
    )
    if not isinstance(program, ExportedProgram):
        raise unsupported_error
    calls = [
        (getattr(node.target, "__name__", "").partition(".")[0].rstrip("_"), node)
        for node in program.graph.nodes
        if node.op == "call_function"
    ]
    layers = [(name, node) for name, node in calls if name not in _SHAPE_OPERATORS]
    if [name for name, _ in layers] != ["linear", "relu", "linear"]:
        raise unsupported_error
    parameter_names = program.graph_signature.inputs_to_parameters
    try:
        (first_weight, *first_bias), (second_weight, *second_bias) = (
            [
                program.state_dict[parameter_names[argument.name]].detach()
                for argument in node.all_input_nodes[1:]
            ]
            for _, node in layers[::2]
        )
    except KeyError:
        raise unsupported_error from None
    input_size = 3 * preprocessing.height * preprocessing.width
    hidden_size, class_count = len(first_weight), len(second_weight)
    if first_weight.shape[1] != input_size or not 2 <= class_count == len(metadata.labels):
        raise unsupported_error

    if metadata.layout == "NHWC":
        first_weight = first_weight.view(hidden_size, -1, 3).transpose(1, 2)
    mean, std = torch.tensor(preprocessing.mean).float(), torch.tensor(preprocessing.std)
    first_weight = first_weight.reshape(hidden_size, 3, -1) / std[:, None]
    network = TwoLayerNetwork(input_size, hidden_size, class_count)
    weights = {
        "first.weight": first_weight.flatten(1),
        "first.bias": sum(first_bias) - first_weight.sum(2) @ mean,
        "second.weight": second_weight,
        "second.bias": sum(second_bias) + torch.zeros(class_count),
    }
    network.load_state_dict(weights)
    return network.eval()
