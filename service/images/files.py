"""Decodes an image file to the model's input. All callers use this one code path."""

import io
import struct
from collections.abc import Callable
from itertools import islice

import numpy as np
import pillow_heif
import xxhash
from numpy.typing import NDArray
from PIL import AvifImagePlugin, ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from service.errors import (
    ApiError,
    BadRequestError,
    InvalidInputError,
    TooLargeError,
    UnsupportedError,
)
from service.images import jpeg
from service.images.bit_depth import check_reduced_range, is_high_depth_gray, reduce_bit_depth
from service.images.color import apply_gray_curve, build_color_transform, build_gray_curve
from service.images.color_tags import find_profile
from service.images.memory_estimate import estimate_decode_bytes, read_webp_size
from service.images.preprocessing import Box, Preprocessing

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF")
MAX_SIDE = 65_535
MAX_JPEG_SCANS = 100
"""Encoders write about ten. Each scan is a pass over all blocks, regardless of its size."""
_OVERSAMPLING = 3
"""Decoded pixels per model input pixel, on each axis. A lower ratio aliases fine detail."""
_JPEG_PADDINGS = (bytes(64), b"\xa5\x5a\x3c\x96" * 16)
"""Two different continuations of entropy-coded data. Neither contains a marker."""

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# Match libheif. The default is one thread per core, and stacks count toward the memory limit.
AvifImagePlugin.DEFAULT_MAX_THREADS = pillow_heif.options.DECODE_THREADS
# `decode_file` applies the operator's limit instead.
Image.MAX_IMAGE_PIXELS = None
# Editors write XMP chunks of many megabytes. The limit on all text chunks together still applies.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY

_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode_file(
    data: bytes,
    preprocessing: Preprocessing,
    max_pixels: float,
    check_memory: Callable[[int], object] | None = None,
) -> NDArray[np.uint8]:
    """Return the image as a viewer shows it on white, resized and cropped: HxWx3 sRGB.

    It runs in the calling process, with no limit on time or memory. Decode untrusted files
    through `DecoderPool`.

    Args:
        check_memory: Called with the estimated peak bytes before any pixel is decoded. It may
            raise MemoryError, which propagates.

    Raises:
        ApiError: The file is empty, unsupported, damaged, or over a limit.
    """
    if not data:
        raise BadRequestError("empty_image", "The image is empty: no bytes were sent.")
    try:
        return _decode(data, preprocessing, max_pixels, check_memory)
    except ApiError, MemoryError:
        raise
    except UnidentifiedImageError:
        raise _create_unidentified_error(data) from None
    except Exception as error:  # Pillow's decoders raise many types on a damaged file.
        raise create_damaged_error(str(error)) from error


def _check_size(size: tuple[int, int], max_pixels: float) -> None:
    width, height = size
    if width * height > max_pixels or max(size) > MAX_SIDE:
        raise TooLargeError(
            "too_many_pixels",
            f"The image is {width}x{height} pixels; the limit is "
            f"{max_pixels / 1e6:g} megapixels and {MAX_SIDE} pixels a side.",
        )


def create_damaged_error(cause: str) -> ApiError:
    return InvalidInputError("damaged_image", f"The image is truncated or damaged: {cause[:200]}.")


def _decode(
    data: bytes,
    preprocessing: Preprocessing,
    max_pixels: float,
    check_memory: Callable[[int], object] | None,
) -> NDArray[np.uint8]:
    """Each step rebinds `image`, so that at most two full-size copies are in memory."""
    _check_size(read_webp_size(data), max_pixels)
    image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
    _check_size(full_size := image.size, max_pixels)
    if "progressive" in image.info:
        _check_scan_count(data)
    profile = find_profile(image, data)
    # A JPEG can be decoded at a half, a quarter or an eighth of its size.
    draft_side = _OVERSAMPLING * max(preprocessing.resize)
    draft_size = (draft_side, draft_side)
    draft_result = image.draft(None, draft_size)
    if check_memory:
        check_memory(estimate_decode_bytes(image, full_size, data))
    try:
        image.load()
    except OSError:
        if image.format != "JPEG" or jpeg.has_end_marker(data):
            raise
        image.close()
        image = _load_unterminated_jpeg(data, draft_size)
    box: Box = draft_result[1] if draft_result else (0, 0, *image.size)
    orientation = _read_orientation(image)

    deferred_transform = None
    if is_high_depth_gray(image):
        image = reduce_bit_depth(image, build_gray_curve(profile, is_high_depth=True))
    else:
        check_reduced_range(image)
        if image.mode in ("1", "L", "LA"):
            image = apply_gray_curve(image, build_gray_curve(profile))
        elif profile and (transform := build_color_transform(profile, _get_color_mode(image))):
            if transform.commutes_with_resize:
                deferred_transform = build_color_transform(profile, "RGB")
            else:
                image = transform.apply(image)
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        image = _composite_on_white(image)
    if image.mode not in ("RGB", "L"):
        image = image.convert("RGB")
    if orientation in _TRANSPOSE_BY_ORIENTATION:
        image = image.transpose(_TRANSPOSE_BY_ORIENTATION[orientation])
        box = _rotate_box(box, orientation, image.size)
    image = preprocessing.resize_and_crop(image, box).convert("RGB")
    return np.asarray(deferred_transform.apply(image) if deferred_transform else image)


def _check_scan_count(data: bytes) -> None:
    if next(islice(jpeg.iterate_scans(data), MAX_JPEG_SCANS, None), None):
        raise TooLargeError(
            "image_too_complex",
            f"The progressive JPEG has more than the limit of {MAX_JPEG_SCANS} scans.",
        )


def _load_unterminated_jpeg(data: bytes, draft_size: tuple[int, int]) -> Image.Image:
    """Decode a JPEG that lacks its end marker, or raise OSError if it lacks pixel data too.

    libjpeg fills in missing data silently. No data is missing if the pixels do not depend on
    the bytes that follow the file.
    """
    data = data.removesuffix(jpeg.END_OF_IMAGE[:1])
    digests = set()
    for padding in _JPEG_PADDINGS:
        image = Image.open(io.BytesIO(data + padding + jpeg.END_OF_IMAGE), formats=["JPEG"])
        image.draft(None, draft_size)
        digests.add(xxhash.xxh3_64_digest(image.tobytes()))
    # A file that ends at a scan or restart boundary reads no padding, so check its structure.
    if len(digests) > 1 or not jpeg.is_complete(data):
        raise OSError("the JPEG ends before its pixel data does")
    return image


def _get_color_mode(image: Image.Image) -> str:
    return "RGBA" if image.has_transparency_data else "CMYK" if image.mode == "CMYK" else "RGB"


def _read_orientation(image: Image.Image) -> int:
    # ImageOps.exif_transpose also rewrites the EXIF block, and fails on malformed camera tags.
    try:
        orientation: int = image.getexif().get(ExifTags.Base.Orientation, 1)
    except SyntaxError, ValueError, struct.error:  # Viewers skip a damaged EXIF block.
        return 1
    return orientation


def _rotate_box(box: Box, orientation: int, rotated_size: tuple[int, int]) -> Box:
    """Rotate `box` with the image. After `draft`, it excludes a fraction of the last pixels."""
    width, height = (box[3], box[2]) if orientation >= 5 else box[2:]
    left = rotated_size[0] - width if orientation in (2, 3, 6, 7) else 0
    top = rotated_size[1] - height if orientation in (3, 4, 7, 8) else 0
    return left, top, left + width, top + height


def _composite_on_white(foreground: Image.Image) -> Image.Image:
    image = Image.new("RGB", foreground.size, "white")
    image.paste(foreground, mask=foreground)
    return image


def _create_unidentified_error(data: bytes) -> ApiError:
    for name in FORMATS:
        matches_signature = Image.OPEN[name][1]
        if matches_signature and matches_signature(data[:16]):
            return create_damaged_error(f"its {name} header cannot be read")
    return UnsupportedError(
        "unsupported_format",
        "This is not an image in a supported format: JPEG, PNG, WebP, AVIF, HEIC, GIF, BMP, TIFF.",
    )
