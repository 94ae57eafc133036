"""Turns a request body into images, reserving the memory for each step before it is used."""

from service.admission.capacity_pool import Lease
from service.api.image_body import PARSE_COPIES
from service.api.open_inference.compression import inflate, is_compressed, measure_inflated
from service.api.open_inference.request import ResponseOptions, parse_request
from service.api.open_inference.tensors import extract_uploads
from service.images.preprocessing import Preprocessing
from service.images.uploads import Upload, count_bytes
from service.settings import MIB, Settings


def read_inference_body(
    body: bytes,
    encoding: str,
    json_length: int | None,
    preprocessing: Preprocessing,
    settings: Settings,
    memory: Lease,
) -> tuple[list[Upload], ResponseOptions]:
    """Return the images, which share no buffer with the inflated body, and the response options."""
    compressed = is_compressed(encoding)
    byte_count = measure_inflated(body, settings.max_body_mb * MIB) if compressed else len(body)
    json_bytes = byte_count if json_length is None else min(json_length, byte_count)

    def read_uploads() -> tuple[list[Upload], ResponseOptions]:
        inflated = inflate(body, byte_count) if compressed else memoryview(body)
        tensor, binary, options = parse_request(inflated, json_length)
        return extract_uploads(tensor, binary, preprocessing, settings.max_batch), options

    inflated_bytes, binary_bytes = byte_count if compressed else 0, byte_count - json_bytes
    with memory.reserve_bytes(inflated_bytes + PARSE_COPIES * json_bytes + binary_bytes):
        uploads, options = read_uploads()
        memory.retain(count_bytes(uploads))
    return uploads, options
