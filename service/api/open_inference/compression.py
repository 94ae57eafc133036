"""Inflates a request body whose Content-Encoding is gzip or deflate."""

import zlib
from collections.abc import Iterator

from service.errors import BadRequestError, TooLargeError, UnsupportedError

_INFLATE_INPUT_BYTES = 1 << 10
"""Deflate expands by a factor of about 1,000 at most, so a chunk's output is about a megabyte."""


def measure_inflated(body: bytes, max_bytes: int) -> int:
    """Return the size of the inflated body without storing it, so that it can be reserved first."""
    byte_count = 0
    for chunk in _iterate_inflated(body):
        if (byte_count := byte_count + len(chunk)) > max_bytes:
            raise TooLargeError(
                "body_too_large", f"The decompressed body exceeds {max_bytes} bytes."
            )
    return byte_count


def inflate(body: bytes, byte_count: int) -> memoryview:
    """`byte_count` is the result of `measure_inflated`."""
    inflated, offset = memoryview(bytearray(byte_count)), 0
    for chunk in _iterate_inflated(body):
        inflated[offset : offset + len(chunk)] = chunk
        offset += len(chunk)
    return inflated


def is_compressed(encoding: str) -> bool:
    if encoding.lower() not in ("identity", "gzip", "deflate"):
        raise UnsupportedError("unsupported_encoding", "Content-Encoding must be gzip or deflate.")
    return encoding.lower() != "identity"


def _iterate_inflated(body: bytes) -> Iterator[bytes]:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # 32 takes both kinds of header.
    try:
        for start in range(0, len(body), _INFLATE_INPUT_BYTES):
            yield inflater.decompress(body[start : start + _INFLATE_INPUT_BYTES])
            if inflater.eof:
                return
    except zlib.error as error:
        raise BadRequestError(
            "invalid_encoding", f"The body cannot be decompressed: {error}."
        ) from error
    raise BadRequestError("invalid_encoding", "The compressed body is truncated.")
