"""Arrays in NumPy's .npy format, which are used as the model's input without resizing."""

import io
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from defense.features.pixels import Pixels
from service.errors import BadRequestError, InvalidInputError
from service.images.preprocessing import Preprocessing

_MAX_HEADER_BYTES = 1 << 14


def read_arrays(data: bytes, preprocessing: Preprocessing) -> NDArray[Any]:
    """Return an NxHxWx3 view of `data`. Unlike np.load, this never allocates the declared size.

    Raises:
        BadRequestError: The header is malformed, or does not match the length of `data`.
        InvalidInputError: The dtype or the shape does not match the model's input.
    """
    stream = io.BytesIO(data[:_MAX_HEADER_BYTES])
    try:
        is_version_1 = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, is_fortran_order, dtype = read_header(stream)
    except Exception as error:  # The header is a Python literal, whose parser raises many types.
        raise BadRequestError("invalid_array", f"The body is not a .npy array: {error}") from error

    if dtype.str[1:] not in ("u1", "f4"):
        raise InvalidInputError("wrong_dtype", f"The array must be uint8 or float32, not {dtype}.")
    image_count = count_images(shape, preprocessing)
    expected_bytes, actual_bytes = math.prod(shape) * dtype.itemsize, len(data) - stream.tell()
    if actual_bytes != expected_bytes:
        raise BadRequestError(
            "invalid_array",
            f"The array is truncated or has trailing data: its header declares {expected_bytes} "
            f"bytes, not {actual_bytes}.",
        )
    values = np.frombuffer(data, dtype, offset=stream.tell())
    array = values.reshape(shape, order="F" if is_fortran_order else "C")
    return array.reshape(image_count, *shape[-3:])


def count_images(shape: tuple[int, ...], preprocessing: Preprocessing) -> int:
    """Return N for a `shape` of NxHxWx3, or 1 for HxWx3. Otherwise raise InvalidInputError."""
    expected = (preprocessing.height, preprocessing.width, 3)
    if len(shape) > 4 or shape[-3:] != expected or shape[0] < 1:
        raise InvalidInputError(
            "wrong_shape", f"The array has shape {shape}; each image must have shape {expected}."
        )
    return math.prod(shape[:-3])


def check_array(image: NDArray[Any]) -> Pixels:
    """Return `image` as uint8 or native-endian float32.

    Raises:
        InvalidInputError: A float value is not finite, or is outside 0..1.
    """
    if image.dtype == np.uint8:
        return image
    low, high = float(image.min()), float(image.max())
    if not math.isfinite(low + high):
        raise InvalidInputError("not_finite", "The array contains NaN or infinite values.")
    if low < 0 or high > 1:
        raise InvalidInputError(
            "out_of_range",
            f"The values of a float32 array must be in 0..1; got {low:g} to {high:g}.",
        )
    return image.astype(np.float32, copy=False)
