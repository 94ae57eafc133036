"""Encoding of generated images as a customer's program would send them."""

import io
from enum import StrEnum
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.outcomes.benign.kind import Upload
from benchmarks.outcomes.benign.pixels import TENSOR_SIDE, Levels, quantize, to_image

type Output = Image.Image | Levels | bytes
"""A generated image. Bytes are a file that its generator has already encoded."""

_DEFAULT_SAVE_OPTIONS = {"compress_level": 0, "quality": 90}


class Format(StrEnum):
    JPEG = "JPEG"
    PNG = "PNG"
    GIF = "GIF"
    WEBP = "WEBP"
    UINT8 = "uint8"
    FLOAT32 = "float32"


def encode_file(image: Image.Image | Levels, file_format: Format, **save_options: Any) -> bytes:
    buffer = io.BytesIO()
    to_image(image).save(buffer, file_format.value, **(_DEFAULT_SAVE_OPTIONS | save_options))
    return buffer.getvalue()


def encode_upload(output: Output, upload_format: Format, **save_options: Any) -> Upload:
    """Encode `output`, unless it is a file already. A tensor is its central 224x224 crop."""
    if isinstance(output, bytes):
        return output
    if upload_format not in (Format.UINT8, Format.FLOAT32):
        return encode_file(output, upload_format, **save_options)
    levels = np.asarray(output, np.float32)
    top, left = ((length - TENSOR_SIDE) // 2 for length in levels.shape[:2])
    crop = levels[top : top + TENSOR_SIDE, left : left + TENSOR_SIDE]
    return quantize(crop) if upload_format is Format.UINT8 else (crop / 255).clip(0, 1)
