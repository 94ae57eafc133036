"""Reads an inference request."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from service.api.image_body import skip_byte_order_mark
from service.errors import BadRequestError
from service.schemas.open_inference import JSON_LENGTH

_Count = Annotated[int, Meta(ge=0, lt=2**31)]
_MAX_FIELD_BYTES = 1 << 14


class _InputParameters(Struct, frozen=True):
    binary_data_size: _Count | None = None


class Tensor(Struct):
    datatype: str
    shape: tuple[int, ...]
    binary_data_size: int | None
    data: msgspec.Raw


class _OutputParameters(Struct, frozen=True):
    binary_data: bool | None = None
    classification: _Count = 0


class _Output(Struct):
    name: Literal["scores"]
    parameters: _OutputParameters | None = None


class _Parameters(Struct):
    binary_data_output: bool = False


class _Input(Struct):
    name: msgspec.Raw
    datatype: msgspec.Raw
    shape: msgspec.Raw
    parameters: _InputParameters | None = None
    data: msgspec.Raw = msgspec.Raw()


class _Body(Struct):
    """Strings and lists stay raw, since msgspec builds a value in full before it checks limits."""

    inputs: tuple[_Input]
    outputs: msgspec.Raw = msgspec.Raw(b"null")
    parameters: _Parameters | None = None
    id: msgspec.Raw = msgspec.Raw(b"null")


_FIELD_DECODERS: dict[str, msgspec.json.Decoder[Any]] = {
    "name": msgspec.json.Decoder(Literal["image"]),
    "datatype": msgspec.json.Decoder(Literal["BYTES", "UINT8", "FP32"]),
    "shape": msgspec.json.Decoder(Annotated[tuple[_Count, ...], Meta(max_length=4)]),
    "outputs": msgspec.json.Decoder(Annotated[list[_Output], Meta(max_length=1)] | None),
    "id": msgspec.json.Decoder(Annotated[str, Meta(max_length=1000)] | None),
}


@dataclass(frozen=True)
class ResponseOptions:
    """What the request says about the form of the response."""

    id: str | None
    binary: bool
    classification: int
    """The number of class strings per image, or 0 for a tensor of scores."""


def parse_request(
    body: memoryview, json_length: int | None
) -> tuple[Tensor, memoryview, ResponseOptions]:
    """Return the input, the bytes that follow the JSON, and the rest of the request."""
    length = len(body) if json_length is None else json_length
    if length > len(body):
        raise BadRequestError("invalid_json", f"{JSON_LENGTH} exceeds the body length.")
    try:
        request = msgspec.json.decode(skip_byte_order_mark(body[:length]), type=_Body)
        [image] = request.inputs
        _decode_field("name", image.name)
        tensor = Tensor(
            _decode_field("datatype", image.datatype),
            _decode_field("shape", image.shape),
            image.parameters.binary_data_size if image.parameters else None,
            image.data,
        )
        outputs = _decode_field("outputs", request.outputs)
        request_id = _decode_field("id", request.id)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise BadRequestError(
            "invalid_json",
            "The request must have one input, `image`, of BYTES, UINT8 or FP32, and may ask for "
            f"the output `scores`: {error}",
        ) from error
    output = (outputs[0].parameters if outputs else None) or _OutputParameters()
    binary = output.binary_data
    if binary is None:
        binary = bool(request.parameters and request.parameters.binary_data_output)
    return tensor, body[length:], ResponseOptions(request_id, binary, output.classification)


def _decode_field(name: str, value: msgspec.Raw) -> Any:
    if len(value) > _MAX_FIELD_BYTES:
        raise msgspec.ValidationError(f"`{name}` is longer than {_MAX_FIELD_BYTES} bytes")
    try:
        return _FIELD_DECODERS[name].decode(value)
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"`{name}`: {error}") from None
