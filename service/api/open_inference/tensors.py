"""Finds the images in an input tensor. Its shape is checked first, so that it bounds the work."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from service.api.image_body import decode_base64, is_json_string
from service.api.open_inference.request import Tensor
from service.errors import BadRequestError, InvalidInputError
from service.images.arrays import count_images
from service.images.preprocessing import Preprocessing
from service.images.uploads import Upload, check_image_count

_NUMERIC_TYPES: dict[str, tuple[str, Any]] = {
    "UINT8": ("u1", list[Annotated[int, msgspec.Meta(ge=0, le=255)]]),
    "FP32": ("<f4", list[Annotated[float, msgspec.Meta(ge=-3e38, le=3e38)]]),
}
_CHUNK_BYTES = 1 << 16
"""JSON numbers are parsed a chunk at a time. As Python objects they take 16 times the space."""


def extract_uploads(
    tensor: Tensor, binary: memoryview, preprocessing: Preprocessing, max_images: int
) -> list[Upload]:
    """Return up to `max_images` images, from `tensor.data` or `binary`, or raise ApiError."""
    declared_size = tensor.binary_data_size
    if (declared_size or 0) != len(binary):
        raise _create_tensor_error(
            f"binary_data_size is {declared_size}, and {len(binary)} bytes follow the JSON"
        )
    if (declared_size is None) == (not tensor.data):
        raise _create_tensor_error("expected either `data` or the parameter `binary_data_size`")

    if tensor.datatype == "BYTES":
        if not (count := math.prod(tensor.shape)):
            raise InvalidInputError("wrong_shape", "The input tensor has no images.")
        check_image_count(count, max_images)
        return (
            _decode_base64_files(tensor.data, count)
            if tensor.data
            else _split_binary_files(binary, count)
        )
    check_image_count(count := count_images(tensor.shape, preprocessing), max_images)
    return list(_read_numeric_tensor(tensor, binary).reshape(count, *tensor.shape[-3:]))


def _split_binary_files(binary: memoryview, count: int) -> list[Upload]:
    files: list[Upload] = []
    end = 0
    for _ in range(count):
        start = end + 4
        end = start + int.from_bytes(binary[end:start], "little")
        files.append(bytes(binary[start:end]))
    if end != len(binary):
        raise _create_tensor_error(f"expected {count} length-prefixed files in {len(binary)} bytes")
    return files


def _decode_base64_files(data: msgspec.Raw, count: int) -> list[Upload]:
    # Commas are counted first, as they bound the length of the list. A data URL has one too.
    if (text := _flatten(data)).count(b'","') != count - 1 or text.count(b",") >= 64 * count:
        raise _create_count_error(count)
    literals = _decode_list(text, list[msgspec.Raw])
    del text
    if len(literals) != count or not all(map(is_json_string, literals)):
        raise _create_tensor_error("`data` does not match `datatype`: each value must be a string")
    return [decode_base64(literal) for literal in literals]


def _read_numeric_tensor(tensor: Tensor, binary: memoryview) -> NDArray[Any]:
    (dtype, list_type), count = _NUMERIC_TYPES[tensor.datatype], math.prod(tensor.shape)
    if tensor.data:
        return _parse_numbers(_flatten(tensor.data), count, dtype, list_type)
    if len(binary) != (expected := count * np.dtype(dtype).itemsize):
        raise _create_tensor_error(f"`shape` requires {expected} bytes, got {len(binary)}")
    return np.frombuffer(binary, dtype).copy()


def _parse_numbers(text: bytes, count: int, dtype: str, list_type: Any) -> NDArray[Any]:
    if text.count(b",") != count - 1:
        raise _create_count_error(count)
    values, start, index = np.empty(count, dtype), 0, 0
    while start < len(text):
        is_last = start + _CHUNK_BYTES >= len(text)
        end = len(text) if is_last else text.rfind(b",", start, start + _CHUNK_BYTES)
        if end < 0:
            raise _create_tensor_error(f"`data` has a value longer than {_CHUNK_BYTES} bytes")
        chunk = _decode_list(text[start:end], list_type)
        values[index : index + len(chunk)] = chunk
        start, index = end + 1, index + len(chunk)
    if index != count:
        raise _create_count_error(count)
    return values


def _flatten(data: msgspec.Raw) -> bytes:
    """Data may be flat or nested. Neither numbers nor base64 hold brackets or need spaces."""
    return bytes(data).translate(None, b"[] \t\r\n")


def _decode_list(text: bytes, list_type: Any) -> list[Any]:
    try:
        values: list[Any] = msgspec.json.decode(b"".join((b"[", text, b"]")), type=list_type)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise _create_tensor_error(f"`data` does not match `datatype`: {error}") from error
    return values


def _create_count_error(count: int) -> BadRequestError:
    return _create_tensor_error(f"`data` must have {count} values to match `shape`")


def _create_tensor_error(cause: str) -> BadRequestError:
    return BadRequestError("invalid_tensor", f"The input is not valid: {cause}.")
