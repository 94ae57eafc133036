"""Resolves the upstream model's input and output tensors from its metadata and the manifest."""

from dataclasses import dataclass

import msgspec

from service.inference.models.metadata import ModelMetadata

DTYPES = {"FP32": "<f4", "FP16": "<f2", "FP64": "<f8", "UINT8": "u1"}


class _TensorMetadata(msgspec.Struct):
    name: str
    datatype: str = "FP32"
    shape: list[int] = []


class _MetadataResponse(msgspec.Struct):
    inputs: list[_TensorMetadata] | None = None
    outputs: list[_TensorMetadata] | None = None


@dataclass(frozen=True)
class Signature:
    input_name: str
    datatype: str
    shape: tuple[int, ...]
    output_name: str | None
    """None selects the model's only output."""


def resolve_signature(response_body: bytes, metadata: ModelMetadata) -> Signature:
    """Combine the server's model metadata response with the manifest's `metadata`.

    Raises:
        ValueError: The response is invalid, the two conflict, or a tensor is ambiguous.
    """
    try:
        response = msgspec.json.decode(response_body, type=_MetadataResponse)
    except msgspec.DecodeError as error:
        raise ValueError(f"the response is not valid model metadata: {error}") from None
    input_name, output_name = metadata.input_name, metadata.output_name
    inputs = response.inputs or []
    if not inputs and input_name:
        inputs = [_TensorMetadata(input_name)]
    if not inputs:
        raise ValueError("the model metadata lists no input, so the manifest must set `input`")
    matches = [tensor for tensor in inputs if input_name in (None, tensor.name)]
    if len(matches) != 1:
        input_names = [tensor.name for tensor in inputs]
        raise ValueError(f"the manifest's `input` must be one of {input_names}")
    output_names = [tensor.name for tensor in response.outputs or []]
    if output_names and output_name not in output_names and (output_name or len(output_names) > 1):
        raise ValueError(f"the manifest's `output` must be one of {output_names}")

    [tensor] = matches
    if tensor.datatype not in DTYPES:
        raise ValueError(
            f"the input datatype is {tensor.datatype}; expected one of {', '.join(DTYPES)}. "
            "To protect a model that decodes image files itself, use /v1/check"
        )
    size = (metadata.preprocessing.height, metadata.preprocessing.width)
    image_shape = (3, *size) if metadata.layout == "NCHW" else (*size, 3)
    shape = image_shape if len(tensor.shape) == 3 else (1, *image_shape)
    is_compatible = len(tensor.shape) == len(shape) and all(
        declared in (-1, expected) for declared, expected in zip(tensor.shape, shape, strict=True)
    )
    if tensor.shape and not is_compatible:
        raise ValueError(
            f"the input shape is {tensor.shape}, but the manifest's `size` and `layout` "
            f"specify {list(shape)}"
        )
    return Signature(tensor.name, tensor.datatype, shape, output_name)
