"""Creates and serializes thumbnails of flagged queries, with enough precision to show a probe."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from defense.features.pixels import Floats, Pixels, to_levels
from defense.features.query_features import FIXED_POINT_SCALE

_MAX_THUMBNAIL_SIDE = 96


def create_thumbnail(image: Pixels) -> NDArray[np.uint16]:
    """Return an HxWx3 thumbnail in 8.8 fixed point, which preserves changes below one level."""
    channels = [Image.fromarray(channel) for channel in to_levels(image).transpose(2, 0, 1)]
    for channel in channels:
        channel.thumbnail((_MAX_THUMBNAIL_SIDE, _MAX_THUMBNAIL_SIDE), Image.Resampling.BOX, None)
    return np.asarray(
        np.rint(np.dstack([*map(np.asarray, channels)]) * FIXED_POINT_SCALE), np.uint16
    )


def serialize_array(array: NDArray[np.generic] | None) -> bytes | None:
    """Return `array` in .npy format, or None for None."""
    if array is None:
        return None
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def deserialize_array(data: bytes) -> Floats:
    """Return the .npy array in `data` as float32."""
    return np.asarray(np.load(io.BytesIO(data)), np.float32)


def deserialize_vectors(blobs: list[bytes]) -> Floats:
    """Stack serialized float32 vectors of equal length as the rows of a matrix.

    Only the first header is parsed, since parsing it is slower than copying the values.
    """
    byte_count = deserialize_array(blobs[0]).nbytes
    values = b"".join(blob[-byte_count:] for blob in blobs)
    return np.frombuffer(values, "<f4").reshape(len(blobs), -1)
