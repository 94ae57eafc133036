"""Finds the color space that an image file declares, in an ICC profile or in color tags."""

import io
import re

import pillow_heif
from PIL import Image

from service.errors import UnsupportedError
from service.images.icc import Chromaticities, build_profile

_D65 = (0.3127, 0.329)
_SRGB = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_SMPTE_170 = (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)
_P3_PRIMARIES = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)

# The keys of these three tables are code points of ITU-T H.273. All others display as sRGB.
_PRIMARIES: dict[int, Chromaticities] = {
    4: (0.31, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: _SMPTE_170,
    7: _SMPTE_170,
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3_PRIMARIES),
    12: (*_D65, *_P3_PRIMARIES),
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}

_SRGB_GAMMA, _GAMMA_TOLERANCE = 2.2, 0.11
"""Encoders such as ImageMagick tag sRGB images with a gamma of 2.2, so it is read as sRGB."""
_ICC_CODE_POINTS = re.compile(rb"cicp\0{4}(..)", re.DOTALL)


def find_profile(image: Image.Image, data: bytes) -> bytes | None:
    """Return the ICC profile of the opened file `data`, or one equivalent to its color tags.

    Raises:
        UnsupportedError: The image has an HDR transfer function.
    """
    embedded = image.info.get("icc_profile")
    embedded = embedded if isinstance(embedded, bytes) else None
    if embedded and (match := _ICC_CODE_POINTS.search(embedded)):
        _reject_hdr(match[1][1])
    if code_points := _read_code_points(image, data):
        primaries, transfer = code_points
        _reject_hdr(transfer)
        # cICP takes precedence in a PNG, and the ICC profile in HEIF and AVIF.
        if image.format == "PNG" or not embedded:
            return build_profile(_PRIMARIES.get(primaries, _SRGB), _GAMMAS.get(transfer))
    if embedded or image.format != "PNG" or "srgb" in image.info:
        return embedded
    return _build_png_profile(image.info.get("chromaticity"), image.info.get("gamma"))


def _build_png_profile(chromaticities: object, encoding_gamma: object) -> bytes | None:
    """A text chunk can store a string under either key of `Image.info`, hence the type checks."""
    gamma = 1 / encoding_gamma if isinstance(encoding_gamma, float) and encoding_gamma else None
    if gamma and abs(gamma - _SRGB_GAMMA) < _GAMMA_TOLERANCE:
        gamma = None
    if isinstance(chromaticities, tuple):
        return build_profile(chromaticities, gamma)
    return build_profile(_SRGB, gamma) if gamma else None


def _read_code_points(image: Image.Image, data: bytes) -> tuple[int, int] | None:
    """Return the H.273 color primaries and transfer characteristics, if the file has them."""
    if image.format == "PNG":
        chunk = _find_png_chunk(data, b"cICP")
        return (chunk[0], chunk[1]) if len(chunk) >= 2 else None
    if image.format == "AVIF":  # Pillow does not expose them. libheif parses the same container.
        try:
            nclx = pillow_heif.open_heif(io.BytesIO(data)).info.get("nclx_profile")
        except ValueError, EOFError, RuntimeError, SyntaxError:
            return None
    else:
        nclx = image.info.get("nclx_profile")
    return (nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else None


def _find_png_chunk(data: bytes, chunk_type: bytes) -> bytes:
    """Return the content of a chunk that precedes the pixel data, or empty bytes."""
    offset = 8
    while (found_type := data[offset + 4 : offset + 8]) not in (b"IDAT", b""):
        length = int.from_bytes(data[offset : offset + 4])
        if found_type == chunk_type:
            return data[offset + 8 : offset + 8 + length]
        offset += length + 12
    return b""


def _reject_hdr(transfer: int) -> None:
    if name := _HDR_TRANSFERS.get(transfer):
        raise UnsupportedError(
            "unsupported_hdr",
            f"The image is HDR, with the {name} transfer function. Its appearance depends on tone "
            "mapping, so convert it to SDR (sRGB) first.",
        )
