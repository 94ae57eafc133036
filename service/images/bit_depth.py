"""Scales samples of more than 8 bits to levels in 0..255, by the range that the file declares."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from service.errors import InvalidInputError

_Tag = ExifTags.Base
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
"""Values of TIFF's SampleFormat."""
_FORMAT_NAMES = {_UNSIGNED: "unsigned integer", _SIGNED: "signed integer", _FLOAT: "float"}
_WHITE_IS_ZERO = 0
_STRIP_PIXELS = 1 << 16
_CONVENTIONAL_RANGES = ((1, 1 / 16, 2), (255, 128, 256), (65535, 32768, 65536))
"""White level, and the interval in which the largest sample identifies it as such."""
_MAX_UNDERSHOOT = 0.1
"""Resampling leaves float samples slightly below zero, by up to this fraction of white."""


def is_high_depth_gray(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def reduce_bit_depth(image: Image.Image, curve: bytes) -> Image.Image:
    """Convert a high-depth gray image to mode L, through the 256 output levels of `curve`.

    Raises:
        InvalidInputError: A sample is not finite, or the range of the samples is ambiguous.
    """
    tags = _get_tiff_tags(image)
    black, white = _find_range(image, tags)
    if tags.get(_Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        black, white = white, black
    levels, outputs = np.empty((image.height, image.width), np.uint8), list(curve)
    for top, samples in _iterate_strips(image):
        scaled = (samples.astype(float) - black) * (255 / (white - black))
        strip = np.interp(scaled, range(256), outputs).round()
        if "transparency" in image.info:
            strip[samples == image.info["transparency"]] = 255
        levels[top : top + len(strip)] = strip
    return Image.fromarray(levels)


def check_reduced_range(image: Image.Image) -> None:
    """Raise if Pillow has itself reduced a TIFF to 8 bits and discarded its content."""
    tags = _get_tiff_tags(image)
    if _get_first_value(tags, _Tag.SampleFormat, _UNSIGNED) == _SIGNED:
        raise _create_range_error(tags, "have no defined black level")
    if _get_first_value(tags, _Tag.BitsPerSample, 8) > 8 and not image.getbbox(alpha_only=False):
        raise _create_range_error(tags, "are all below 256")


def _find_range(image: Image.Image, tags: Mapping[int, Any]) -> tuple[float, float]:
    """Return the sample values of black and white."""
    if not tags:
        return 0, 65535
    extrema = np.array([(strip.min(), strip.max()) for _, strip in _iterate_strips(image)], float)
    if not np.isfinite(extrema).all():
        raise InvalidInputError("not_finite", "The image contains NaN or infinite values.")
    low, high = extrema.min(), extrema.max()
    sample_format = _get_first_value(tags, _Tag.SampleFormat, _UNSIGNED)
    if image.mode.startswith("I;16"):
        white = 2 ** _get_first_value(tags, _Tag.BitsPerSample, 16) - 1
        if not 0 < high <= white / 256:  # Otherwise 8-bit data is stored unscaled.
            return 0, white
    black, white = (
        _get_first_value(tags, _Tag.SMinSampleValue, 0),
        _get_first_value(tags, _Tag.SMaxSampleValue, 0),
    )
    # Some writers declare the limits of the data type, not those of the image.
    if black <= low and high <= white and 0 < white - black < 16 * (high - black):
        return black, white
    ranges = _CONVENTIONAL_RANGES if sample_format == _FLOAT else _CONVENTIONAL_RANGES[-1:]
    for white, min_high, max_high in ranges:
        if (min_high <= high < max_high or high == low == 0) and low >= -_MAX_UNDERSHOOT * white:
            return 0, white
    raise _create_range_error(tags, f"span {low:g} to {high:g}")


def _iterate_strips(image: Image.Image) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield each strip's first row index and samples. A full copy would triple the memory."""
    row_count = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, row_count):
        yield top, np.asarray(image.crop((0, top, image.width, min(top + row_count, image.height))))


def _get_tiff_tags(image: Image.Image) -> Mapping[int, Any]:
    return getattr(image, "tag_v2", {})


def _get_first_value(tags: Mapping[int, Any], tag: int, default: int) -> Any:
    """Return the value of a per-sample tag for the first sample."""
    value = tags.get(tag, default)
    return value[0] if isinstance(value, tuple) else value


def _create_range_error(tags: Mapping[int, Any], reason: str) -> InvalidInputError:
    bit_count = _get_first_value(tags, _Tag.BitsPerSample, 8)
    name = _FORMAT_NAMES[_get_first_value(tags, _Tag.SampleFormat, _UNSIGNED)]
    return InvalidInputError(
        "ambiguous_range",
        f"The range of the TIFF is ambiguous: its {bit_count}-bit {name} samples {reason}. Scale "
        "them to the full range of 8 or 16 unsigned bits, or to floats in 0..1.",
    )
