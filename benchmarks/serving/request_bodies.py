"""Encoders for each request body format that carries an image."""

import base64
import io
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_TENSOR_SHAPE = (1, 224, 224, 3)


class RequestBody(NamedTuple):
    path: str
    headers: dict[str, str]
    content: bytes


class BodyFormat(NamedTuple):
    encode: Callable[[Sequence[bytes]], RequestBody]
    """Encodes `image_count` JPEG files as one body."""
    image_count: int = 1


def encode_npy(array: NDArray[Any], path: str = "/v1/classify") -> RequestBody:
    """Encode `array` as a `.npy` body for the endpoint `path`."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    return RequestBody(path, {}, buffer.getvalue())


def create_raw_format(path: str) -> BodyFormat:
    """Return the format that sends one file as the whole body."""
    return BodyFormat(lambda files: RequestBody(path, {}, files[0]))


def create_multipart_format(path: str, image_count: int = 1) -> BodyFormat:
    """Return the format that sends `image_count` files as `multipart/form-data`."""
    delimiter = b"--4f1c9b7e2d6a8035"
    disposition = b'Content-Disposition: form-data; name="file"; filename="a.jpg"'
    headers = {"Content-Type": f"multipart/form-data; boundary={delimiter[2:].decode()}"}

    def encode_multipart(files: Sequence[bytes]) -> RequestBody:
        parts = (b"%s\r\n%s\r\n\r\n%s\r\n" % (delimiter, disposition, file) for file in files)
        return RequestBody(path, headers, b"".join(parts) + delimiter + b"--\r\n")

    return BodyFormat(encode_multipart, image_count)


def _decode_uint8(file: bytes) -> NDArray[np.uint8]:
    return np.asarray(Image.open(io.BytesIO(file)).resize((224, 224)))


def _decode_float32(file: bytes) -> NDArray[np.floating]:
    return _decode_uint8(file) / np.float32(255)


def _encode_base64_json(files: Sequence[bytes]) -> RequestBody:
    content = json.dumps({"image": base64.b64encode(files[0]).decode()})
    return RequestBody("/v1/classify", {}, content.encode())


def _encode_v2_tensor(datatype: str, shape: Sequence[int], data: bytes | list[int]) -> RequestBody:
    """Send `data` through the binary extension if it is bytes, and as JSON numbers otherwise."""
    binary_data = data if isinstance(data, bytes) else b""
    data_fields = {"parameters": {"binary_data_size": len(data)}} if binary_data else {"data": data}
    tensor = {"name": "image", "datatype": datatype, "shape": shape, **data_fields}
    json_header = json.dumps(
        {"inputs": [tensor], "parameters": {"binary_data_output": bool(binary_data)}}
    )
    headers = {"Inference-Header-Content-Length": str(len(json_header))}
    return RequestBody("/v2/models/default/infer", headers, json_header.encode() + binary_data)


DEFAULT_FORMAT = create_raw_format("/v1/classify")
BODY_FORMATS = {
    "JPEG as the body": DEFAULT_FORMAT,
    "multipart": create_multipart_format("/v1/classify"),
    "base64 in JSON": BodyFormat(_encode_base64_json),
    "uint8 array": BodyFormat(lambda files: encode_npy(_decode_uint8(files[0]))),
    "float32 array": BodyFormat(lambda files: encode_npy(_decode_float32(files[0]))),
    "batches of 4 JPEGs": create_multipart_format("/v1/classify/batch", 4),
    "v2 BYTES": BodyFormat(
        lambda files: _encode_v2_tensor(
            "BYTES", [1], len(files[0]).to_bytes(4, "little") + files[0]
        )
    ),
    "v2 UINT8": BodyFormat(
        lambda files: _encode_v2_tensor("UINT8", _TENSOR_SHAPE, _decode_uint8(files[0]).tobytes())
    ),
    "v2 FP32": BodyFormat(
        lambda files: _encode_v2_tensor("FP32", _TENSOR_SHAPE, _decode_float32(files[0]).tobytes())
    ),
    "v2 UINT8 as JSON numbers": BodyFormat(
        lambda files: _encode_v2_tensor(
            "UINT8", _TENSOR_SHAPE, _decode_uint8(files[0]).ravel().tolist()
        )
    ),
}
