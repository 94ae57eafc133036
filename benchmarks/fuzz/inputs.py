"""The fuzzer's inputs: worst cases built for each parser, and mutations of valid bodies."""

import base64
import gzip
import json
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from service.images.files import FORMATS
from service.schemas.open_inference import JSON_LENGTH
from service.settings import MIB
from tests.support.image_files import (
    add_png_chunk,
    build_blank_webp,
    build_gray_tiff,
    repeat_last_scan,
)
from tests.support.images import encode_image, encode_npy, load_photo, load_pixels

_MAX_BODY_BYTES = 99 * MIB
_MAX_SIDE = 10_950
"""The side of the largest square within the default pixel limit."""
_V2_INFER_PATH = "/v2/models/default/infer"
_MULTIPART_HEADERS = {"Content-Type": "multipart/form-data; boundary=bound"}
_PART_HEADER = b'--bound\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n'
_BOUNDARY_VALUES = (0, 1, 255, 256, 4096, 10_950, 16_383, 32_767, 65_535, 2**31 - 1, 2**32 - 1)


@dataclass(frozen=True)
class FuzzInput:
    """One request to send."""

    name: str
    body: bytes
    path: str = "/v1/classify"
    headers: dict[str, str] = field(default_factory=dict)


def generate_worst_cases() -> Iterator[FuzzInput]:
    """Yield inputs that maximize the time or memory of each parser."""
    yield from _generate_worst_case_files()
    yield from _generate_worst_case_bodies()
    for fuzz_input in _generate_worst_case_tensors():
        yield fuzz_input
        yield _compress_input(fuzz_input)


def generate_mutations(random: np.random.Generator) -> Iterator[FuzzInput]:
    """Yield an infinite sequence of valid inputs with one to four random mutations each."""
    seeds = list(_generate_valid_inputs())
    while True:
        seed = seeds[random.integers(len(seeds))]
        body = bytearray(seed.body)
        for _ in range(random.integers(1, 5)):
            _mutate_body(body, random)
        if seed.name == "PNG":
            # Recompute the IHDR checksum, or the decoder rejects every mutated header.
            body[29:33] = zlib.crc32(body[12:29]).to_bytes(4)
        mutated = replace(seed, name=f"mutated {seed.name}", body=bytes(body))
        yield (
            _compress_input(mutated)
            if seed.path == _V2_INFER_PATH and random.random() < 0.3
            else mutated
        )


def _mutate_body(body: bytearray, random: np.random.Generator) -> None:
    # 75% of mutations target the first 600 bytes, which contain the headers.
    offset_limit = min(len(body), 600) if random.random() < 0.75 else len(body)
    start = int(random.integers(max(1, offset_limit)))
    match random.integers(6):
        case 0:
            body[start : start + 1] = random.bytes(1)
        case 1 | 2:
            size, byte_order = int(random.choice([2, 4])), random.choice(["big", "little"])
            value = int(random.choice(_BOUNDARY_VALUES)) % 256**size
            body[start : start + size] = value.to_bytes(size, byte_order)
        case 3:
            del body[start : start + int(random.integers(1, 64))]
        case 4:
            segment = body[start : start + random.integers(1, 200)]
            body[start:start] = segment * random.integers(5000)
        case 5:
            del body[max(start, len(body) - int(random.integers(1, 2000))) :]


def _generate_valid_inputs() -> Iterator[FuzzInput]:
    image = load_photo().resize((96, 64))
    for image_format in FORMATS:
        yield FuzzInput(image_format, encode_image(image, image_format))
    yield FuzzInput("progressive JPEG", encode_image(image, "JPEG", progressive=True))
    yield FuzzInput("lossless WebP", encode_image(image.convert("RGBA"), "WEBP", lossless=True))
    yield FuzzInput("float TIFF", build_gray_tiff(np.asarray(image.convert("F")) / 255, 32, 3))
    for compression in ("tiff_lzw", "tiff_adobe_deflate", "jpeg"):
        yield FuzzInput(f"{compression} TIFF", encode_image(image, "TIFF", compression=compression))
    for image_format in ("GIF", "PNG", "WEBP", "AVIF"):
        animation_options = {"save_all": True, "append_images": [image.rotate(90)]}
        yield FuzzInput(
            f"animated {image_format}", encode_image(image, image_format, **animation_options)
        )
    file = encode_image(image, "JPEG")
    base64_file = base64.b64encode(file)
    yield FuzzInput("npy", encode_npy(load_pixels()))
    yield FuzzInput("JSON", b'{"image": "%s"}' % base64_file)
    yield FuzzInput(
        "form", _PART_HEADER + b"\r\n" + file + b"\r\n--bound--\r\n", headers=_MULTIPART_HEADERS
    )
    yield _build_tensor_input("v2 base64", "BYTES", [1], b'["%s"]' % base64_file)
    yield _build_tensor_input(
        "v2 numbers", "UINT8", [224, 224, 3], json.dumps(load_pixels().tolist()).encode()
    )
    parameters = {"binary_data_size": 4 + len(file)}
    tensor = {"name": "image", "datatype": "BYTES", "shape": [1], "parameters": parameters}
    json_header = json.dumps({"inputs": [tensor]}).encode()
    body = json_header + struct.pack("<I", len(file)) + file
    yield FuzzInput("v2 binary", body, _V2_INFER_PATH, {JSON_LENGTH: str(len(json_header))})


def _generate_worst_case_files() -> Iterator[FuzzInput]:
    size, small_image = (_MAX_SIDE, _MAX_SIDE), load_photo().resize((96, 64))
    for scan_count in (89, 200):
        yield FuzzInput(f"JPEG, {scan_count} repeated scans", repeat_last_scan(size, scan_count))
    yield FuzzInput("4:4:4 JPEG, repeated scans", repeat_last_scan(size, 89, subsampling=0))
    baseline = encode_image(Image.new("RGB", size), "JPEG")
    yield FuzzInput("JPEG without an end marker", baseline[:-2])
    jpeg, png, gif = (
        encode_image(small_image, image_format) for image_format in ("JPEG", "PNG", "GIF")
    )
    yield FuzzInput("JPEG, empty segments", jpeg[:2] + _repeat_to_limit(b"\xff\xe5\0\2") + jpeg[2:])
    yield FuzzInput("JPEG, fill bytes", jpeg[:2] + _repeat_to_limit(b"\xff") + jpeg[2:])
    empty_chunk = add_png_chunk(png, b"abCd", b"")[33:45]
    yield FuzzInput("PNG, empty chunks", png[:33] + _repeat_to_limit(empty_chunk) + png[33:])
    for chunk_type in (b"zTXt", b"iCCP"):
        chunk = add_png_chunk(png, chunk_type, b"k\0\0" + zlib.compress(bytes(60 * MIB)))
        yield FuzzInput(
            f"PNG, {chunk_type.decode()} bombs",
            png[:33] + _repeat_to_limit(chunk[33 : 33 - len(png)]) + png[33:],
        )
    palette_end = 13 + 3 * 256
    yield FuzzInput(
        "GIF, comments", gif[:palette_end] + _repeat_to_limit(b"!\xfe\1x\0") + gif[palette_end:]
    )
    for side in (7000, _MAX_SIDE):
        yield FuzzInput(f"WebP, {side} pixels a side", build_blank_webp(side))
    for mode in ("RGB", "RGBA", "I;16", "P"):
        yield FuzzInput(
            f"largest {mode} PNG", encode_image(Image.new(mode, size), compress_level=1)
        )
    for mode in ("F", "CMYK", "LAB"):
        data = encode_image(
            Image.new(mode, size), "TIFF", compression="tiff_adobe_deflate", strip_size=1 << 30
        )
        yield FuzzInput(f"largest {mode} TIFF in one strip", data)
    yield FuzzInput(
        "thinnest PNG", encode_image(Image.new("RGBA", (65_535, 1800)), compress_level=1)
    )
    yield FuzzInput("largest AVIF", encode_image(Image.new("RGB", size), "AVIF", speed=10))


def _generate_worst_case_bodies() -> Iterator[FuzzInput]:
    for name, unit in (("base64", b"QUJD"), ("escapes", rb"\/\u002b"), ("wide", rb"A\ud83d\ude00")):
        yield FuzzInput(f"JSON, {name}", b'{"image": "%s"}' % _repeat_to_limit(unit))
    yield FuzzInput("JSON, repeated keys", b'{%s"image": ""}' % _repeat_to_limit(b'"image": 1,'))
    yield FuzzInput("JSON, one long key", b'{"%s": 1}' % _repeat_to_limit(rb"\n"))
    for name, body in (
        ("one file", _PART_HEADER + b"\r\n" + _repeat_to_limit(b"x")),
        ("near boundaries", _PART_HEADER + b"\r\n" + _repeat_to_limit(b"\r\n--boun")),
        ("false boundaries", _PART_HEADER + b"\r\n" + _repeat_to_limit(b"\r\n--boundX")),
        ("line breaks", _PART_HEADER + b"\r\n" + _repeat_to_limit(b"\r")),
        ("preamble", _repeat_to_limit(b"\r\n") + _PART_HEADER + b"\r\n"),
        ("headers", _PART_HEADER + _repeat_to_limit(b"a: b\r\n") + b"\r\n"),
        ("one long header", _PART_HEADER + b"a: " + _repeat_to_limit(b'";') + b"\r\n\r\n"),
        ("header padding", _PART_HEADER + b"a:" + _repeat_to_limit(b" ") + b"\r\n\r\n"),
        (
            "fields",
            _repeat_to_limit(b'--bound\r\nContent-Disposition: form-data; name="x"\r\n\r\n\r\n'),
        ),
        ("epilogue", _PART_HEADER + b"\r\nx\r\n--bound--" + _repeat_to_limit(b"\r\nx")),
    ):
        yield FuzzInput(f"form, {name}", body + b"\r\n--bound--\r\n", headers=_MULTIPART_HEADERS)


def _generate_worst_case_tensors() -> Iterator[FuzzInput]:
    shape = [64, 224, 224, 3]
    for datatype, value in (("UINT8", b"0,"), ("FP32", b"0.1234567,")):
        numbers = (value * int(np.prod(shape)))[:-1]
        yield _build_tensor_input(
            f"v2 {datatype}, largest batch", datatype, shape, b"[%s]" % numbers
        )
    yield _build_tensor_input("v2 padding", "UINT8", shape, b"[%s]" % _repeat_to_limit(b" "))
    yield _build_tensor_input("v2 long number", "FP32", shape, b"[%s]" % _repeat_to_limit(b"1"))
    yield _build_tensor_input("v2 empty lists", "BYTES", [1], b'[%s""]' % _repeat_to_limit(b"[],"))
    yield _build_tensor_input("v2 objects", "BYTES", [1], b'[%s""]' % _repeat_to_limit(b"{},"))
    yield _build_tensor_input("v2 base64", "BYTES", [1], b'["%s"]' % _repeat_to_limit(rb"QUJ\/"))
    yield FuzzInput(
        "v2 outputs",
        b'{"outputs": [%s{}]}' % _repeat_to_limit(b'{"name": "scores"},'),
        _V2_INFER_PATH,
    )
    yield FuzzInput("v2 id", b'{"id": "%s"}' % _repeat_to_limit(rb"A\ud83d\ude00"), _V2_INFER_PATH)


def _build_tensor_input(name: str, datatype: str, shape: list[int], data: bytes) -> FuzzInput:
    json_header = json.dumps({"name": "image", "datatype": datatype, "shape": shape}).encode()
    return FuzzInput(
        name, b'{"inputs": [%s, "data": %s}]}' % (json_header[:-1], data), _V2_INFER_PATH
    )


def _compress_input(fuzz_input: FuzzInput) -> FuzzInput:
    headers = fuzz_input.headers | {"Content-Encoding": "gzip"}
    return FuzzInput(
        f"{fuzz_input.name}, gzip", gzip.compress(fuzz_input.body, 1), fuzz_input.path, headers
    )


def _repeat_to_limit(unit: bytes) -> bytes:
    """Repeat `unit` up to the body limit."""
    return unit * (_MAX_BODY_BYTES // len(unit))
