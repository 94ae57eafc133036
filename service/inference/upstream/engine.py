"""Sends the image that the detector checked to the upstream model, and parses the outputs."""

import logging
import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from defense.features.pixels import Floats, Pixels, to_levels
from service.errors import SetupError
from service.inference.engines.output_validation import validate_outputs
from service.inference.engines.samples import compute_sample_outputs
from service.inference.models.metadata import ModelMetadata
from service.inference.upstream.connection import (
    UpstreamConnection,
    UpstreamError,
    UpstreamResponse,
)
from service.inference.upstream.signature import DTYPES, resolve_signature
from service.schemas.open_inference import JSON_LENGTH
from service.settings import PREFIX, Settings

logger = logging.getLogger(__name__)

_DETERMINISM_TOLERANCE = 0.05
"""An upstream server may batch in float16, so its outputs vary more than a local engine's."""
_STARTUP_RETRY_DELAYS = (0.25, 0.5, 1, 2)
"""Seconds between attempts at startup, while the server is overloaded or unreachable."""


class _OutputParameters(msgspec.Struct):
    binary_data_size: int | None = None


class _OutputTensor(msgspec.Struct):
    name: str
    datatype: str = "FP32"
    parameters: _OutputParameters | None = None
    data: msgspec.Raw = msgspec.Raw(b"[]")

    @property
    def binary_size(self) -> int | None:
        return self.parameters.binary_data_size if self.parameters else None


class _InferenceResponse(msgspec.Struct):
    outputs: list[_OutputTensor]


class UpstreamEngine:
    def __init__(self, url: str, metadata: ModelMetadata, settings: Settings) -> None:
        """Connect to the model at `url`, and validate it against `metadata` with sample images.

        Raises:
            SetupError: The server is unavailable, or does not match `metadata`.
        """
        self.extra_thread_count = settings.upstream_connections
        self._metadata = metadata
        self._connection = UpstreamConnection(url, settings)
        self._use_binary, self._is_initialized = True, False
        try:
            response = _retry_while_unavailable(lambda: self._connection.send_request(""))
            self._signature = resolve_signature(response.content, metadata)
            outputs = self._negotiate_encoding()
            repeated_outputs = self._request_sample_outputs(self._use_binary)
            validate_outputs(metadata, outputs, repeated_outputs, _DETERMINISM_TOLERANCE)
        except (UpstreamError, ValueError) as error:
            cause = error.detail if isinstance(error, UpstreamError) else error
            raise SetupError(f"Cannot use the model at {PREFIX}UPSTREAM_URL: {cause}.") from None
        self.name = f"upstream, in {'binary' if self._use_binary else 'JSON'}"
        self._is_initialized = True

    def compute_outputs(self, image: Pixels, in_flight_count: int = 1) -> Floats:
        """Raise UpstreamError if the request fails or the response is invalid."""
        try:
            response = self._connection.send_request("/infer", *self._encode_request(image))
            return self._parse_response(response)
        except UpstreamError as error:
            if self._is_initialized:
                logger.warning("The upstream server failed: %s.", error.detail)
            raise

    def check_readiness(self) -> None:
        """Raise UpstreamError unless the model's readiness endpoint returns a 2xx status."""
        try:
            self._connection.send_request("/ready")
        except UpstreamError as error:
            raise UpstreamError("upstream_unavailable", error.detail) from None

    def _negotiate_encoding(self) -> Floats:
        """Select binary tensors, which are much faster, or JSON. Return the sample outputs.

        Some servers support binary tensors without advertising it, and errors can be transient.
        JSON is therefore selected only if binary fails both before and after JSON succeeds.
        """
        try:
            return self._request_sample_outputs(use_binary=True)
        except UpstreamError as error:
            if not error.is_rejection:
                raise
        json_result: Floats | UpstreamError
        try:
            json_result = self._request_sample_outputs(use_binary=False)
        except UpstreamError as error:
            json_result = error
        try:
            return self._request_sample_outputs(use_binary=True)
        except UpstreamError as error:
            if not error.is_rejection:
                raise
            if isinstance(json_result, UpstreamError):
                detail = f"with JSON, {json_result.detail}; with binary tensors, {error.detail}"
                raise UpstreamError("upstream_failed", detail) from None
        self._use_binary = False
        return json_result

    def _request_sample_outputs(self, use_binary: bool) -> Floats:
        self._use_binary = use_binary
        preprocessing = self._metadata.preprocessing
        return _retry_while_unavailable(lambda: compute_sample_outputs(self, preprocessing))

    def _encode_request(self, image: Pixels) -> tuple[bytes, dict[str, str]]:
        """Return the body and the headers of an inference request."""
        signature, preprocessing = self._signature, self._metadata.preprocessing
        values = to_levels(image)
        if signature.datatype == "UINT8":
            values = np.rint(values)
        else:
            mean, std = np.array(preprocessing.mean, "f"), np.array(preprocessing.std, "f")
            values = (values / 255 - mean) / std
        values = values.transpose(2, 0, 1) if self._metadata.layout == "NCHW" else values
        array = values.astype(DTYPES[signature.datatype]).ravel()

        tensor: dict[str, Any] = {"name": signature.input_name, "datatype": signature.datatype}
        if self._use_binary:
            tensor["parameters"] = {"binary_data_size": array.nbytes}
        else:
            tensor["data"] = array.tolist()
        request: dict[str, Any] = {"inputs": [tensor | {"shape": signature.shape}]}
        if signature.output_name:
            request["outputs"] = [{"name": signature.output_name}]
        if self._use_binary:  # Triton cannot return FP16 as JSON.
            request["parameters"] = {"binary_data_output": True}
            for output in request.get("outputs", ()):
                output["parameters"] = {"binary_data": True}
        json_body = msgspec.json.encode(request)
        if not self._use_binary:
            return json_body, {"Content-Type": "application/json"}
        headers = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(json_body))}
        return json_body + array.tobytes(), headers

    def _parse_response(self, response: UpstreamResponse) -> Floats:
        try:
            json_length = int(response.headers.get(JSON_LENGTH, len(response.content)))
            json_body = response.content[:json_length]
            outputs = msgspec.json.decode(json_body, type=_InferenceResponse).outputs
            expected_name = self._signature.output_name
            matches = [output for output in outputs if expected_name in (None, output.name)]
            if len(matches) != 1:
                names = [output.name for output in outputs]
                raise ValueError(f"the manifest's `output` must be one of {names}")
            preceding = outputs[: outputs.index(matches[0])]
            offset = json_length + sum(output.binary_size or 0 for output in preceding)
            scores = _decode_scores(matches[0], response.content[offset:])
            if len(scores) != (label_count := len(self._metadata.labels)):
                raise ValueError(f"expected {label_count} scores, one per label, got {len(scores)}")
            if not np.isfinite(scores).all():
                raise ValueError("the scores contain NaN or infinite values")
        except (msgspec.DecodeError, TypeError, ValueError) as error:
            raise UpstreamError("upstream_failed", f"the response is invalid: {error}") from None
        return scores


def _decode_scores(output: _OutputTensor, binary_data: bytes) -> Floats:
    if output.binary_size is None:
        return np.array(msgspec.json.decode(output.data), np.float32).ravel()
    binary_data = binary_data[: output.binary_size]
    if output.datatype == "BF16":  # The upper 16 bits of a float32.
        return (np.frombuffer(binary_data, "<u2").astype(np.uint32) << 16).view(np.float32)
    if output.datatype not in DTYPES:
        raise ValueError(
            f"the output datatype is {output.datatype}; expected one of BF16, {', '.join(DTYPES)}"
        )
    return np.frombuffer(binary_data, DTYPES[output.datatype]).astype(np.float32)


def _retry_while_unavailable[T](request: Callable[[], T]) -> T:
    for delay in _STARTUP_RETRY_DELAYS:
        try:
            return request()
        except UpstreamError as error:
            if error.is_rejection:
                raise
        time.sleep(delay)
    return request()
