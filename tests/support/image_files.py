"""Builds image files that Pillow's encoders cannot write."""

import struct
import zlib

import numpy as np
from PIL import Image

from tests.support.images import encode_image


def add_png_chunk(data, chunk_type, content):
    """Insert a chunk after IHDR."""
    chunk = chunk_type + content
    return data[:33] + len(content).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + data[33:]


def build_gray_tiff(samples, bit_count, sample_format=1, photometric=1, max_sample=None):
    height, width = samples.shape
    content = samples.astype(samples.dtype.newbyteorder("<")).tobytes()
    if bit_count == 12:
        bits = np.unpackbits(samples.astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:]
        content = np.packbits(bits).tobytes()
    tags = {256: width, 257: height, 258: bit_count, 259: 1, 262: photometric, 273: 8, 277: 1}
    tags |= {278: height, 279: len(content), 339: sample_format}
    tags |= {341: max_sample} if max_sample else {}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(content)) + content + directory


def build_gray_profile(gamma):
    curve = b"curv" + struct.pack(">4xIH2x", 1, round(gamma * 256))
    header = struct.pack(">I4xI12s12x4s28x", 160, 0x02100000, b"mntrGRAYXYZ ", b"acsp")
    header += struct.pack(">3i", 63190, 65536, 54061)
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"kTRC", 144, len(curve)) + curve


def repeat_last_scan(size, repeat_count, **options):
    """Build a progressive JPEG with `repeat_count` extra copies of its last scan."""
    data = encode_image(Image.new("RGB", size, "gray"), "JPEG", progressive=True, **options)
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * repeat_count + data[-2:]


def build_blank_webp(side):
    """Build a valid lossless RGBA WebP of `side` x `side` pixels in under 100 bytes."""
    data = bytearray(encode_image(Image.new("RGBA", (8, 8), (9, 9, 9, 128)), "WEBP", lossless=True))
    assert data[12:16] == b"VP8L"
    header = int.from_bytes(data[21:25], "little") >> 28 << 28 | (side - 1) << 14 | side - 1
    data[21:25] = header.to_bytes(4, "little")
    return bytes(data)
