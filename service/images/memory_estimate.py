"""Estimates from a file's header the peak memory that decoding requires."""

from PIL import Image

from service.images import jpeg

_FIXED_BYTES = 4 << 20
_FILE_COPIES = 3
_BYTES_PER_PIXEL = {"AVIF": 24, "HEIF": 24, "TIFF": 16, "WEBP": 20}
"""For codecs that keep full-size buffers of their own, at their greatest bit depth."""
_DEFAULT_BYTES_PER_PIXEL = 9
"""Pillow's four-byte pixels, one converted copy of them, and the resize's intermediate image."""
_THREADED_FORMATS, _THREAD_STACK_BYTES = ("AVIF", "HEIF"), 128 << 20


def estimate_open_bytes(data: bytes) -> int:
    """Return the memory that opening the file requires. It also covers decoding a small image."""
    estimate = _FIXED_BYTES + _FILE_COPIES * len(data)
    if data[8:12] == b"WEBP":  # libwebp allocates its canvases when the file is opened.
        width, height = read_webp_size(data)
        estimate += width * height * _BYTES_PER_PIXEL["WEBP"]
    return estimate


def estimate_decode_bytes(image: Image.Image, full_size: tuple[int, int], data: bytes) -> int:
    """`image` is the opened file `data` after `draft`, and `full_size` its size before that."""
    bytes_per_pixel = _BYTES_PER_PIXEL.get(image.format or "", _DEFAULT_BYTES_PER_PIXEL)
    estimate = _FILE_COPIES * len(data) + image.width * image.height * bytes_per_pixel
    if image.format in _THREADED_FORMATS:
        estimate += _THREAD_STACK_BYTES
    if image.format in ("JPEG", "MPO") and _has_multiple_scans(image, data):
        # libjpeg keeps every 16-bit coefficient, regardless of the output scale.
        estimate += full_size[0] * full_size[1] * 2 * len(image.getbands())
    return estimate


def read_webp_size(data: bytes) -> tuple[int, int]:
    """Return the canvas width and height from the first chunk (RFC 9649), or zeros."""

    def read_bits(offset: int, first_bit: int, bit_count: int) -> int:
        value = int.from_bytes(data[offset : offset + 4], "little")
        return (value >> first_bit) & ((1 << bit_count) - 1)

    match data[8:16]:
        case b"WEBPVP8X":
            return read_bits(24, 0, 24) + 1, read_bits(27, 0, 24) + 1
        case b"WEBPVP8L":
            return read_bits(21, 0, 14) + 1, read_bits(21, 14, 14) + 1
        case b"WEBPVP8 ":
            return read_bits(26, 0, 14), read_bits(28, 0, 14)
    return 0, 0


def _has_multiple_scans(image: Image.Image, data: bytes) -> bool:
    if "progressive" in image.info:
        return True
    first_scan = next(jpeg.iterate_scans(data), None)
    return bool(first_scan and len(first_scan.component_ids) < len(image.getbands()))
