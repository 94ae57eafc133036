"""Encodes queries as request bodies."""

import io
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from attack_client.program import FloatArray, to_uint8

JPEG_QUALITY = 95


class QueryFormat(StrEnum):
    FLOAT = "float"
    UINT8 = "uint8"
    PNG = "png"
    JPEG = "jpeg"


def encode_arrays(images: FloatArray, query_format: QueryFormat) -> bytes:
    """Encode NxHxWx3 `images` in -1..1 as one .npy array, which the service does not resize."""
    buffer = io.BytesIO()
    is_float = query_format is QueryFormat.FLOAT
    np.save(buffer, ((images + 1) / 2).clip(0, 1) if is_float else to_uint8(images))
    return buffer.getvalue()


def encode_file(image: FloatArray, query_format: QueryFormat, resize: tuple[int, int]) -> bytes:
    """Encode an HxWx3 `image` in -1..1 as a JPEG or PNG file, padded to `resize`."""
    buffer = io.BytesIO()
    padded_image = Image.fromarray(pad_for_crop(to_uint8(image), resize))
    if query_format is QueryFormat.JPEG:
        padded_image.save(buffer, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    else:
        padded_image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def pad_for_crop(image: NDArray[np.uint8], resize: tuple[int, int]) -> NDArray[np.uint8]:
    """Pad `image` to `resize`, so that the service's resize and center crop restore it exactly."""
    paddings = [outer - inner for outer, inner in zip(resize, image.shape[:2], strict=True)]
    margins = [(round(padding / 2), padding - round(padding / 2)) for padding in paddings]
    return np.pad(image, [*margins, (0, 0)], mode="edge")
