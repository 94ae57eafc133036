"""Builds a matrix/TRC ICC profile, so that LittleCMS can apply color tags of any other kind."""

import struct
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

Chromaticities = tuple[float, ...]
"""CIE x and y of the white point and of the red, green and blue primaries, as in PNG's cHRM."""

_D50 = np.array([0.9642, 1.0, 0.8249])
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_SRGB_CURVE = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
_HEADER_BYTES, _TAG_ENTRY_BYTES = 128, 12


@lru_cache(maxsize=8)
def build_profile(chromaticities: Chromaticities, gamma: float | None) -> bytes | None:
    """Return an RGB profile, or None if the values describe no color space.

    `gamma` is the decoding exponent, such as 2.2. None selects the sRGB transfer function.
    """
    try:
        with np.errstate(all="raise"):
            colorants = [
                b"XYZ \0\0\0\0" + _pack_fixed_point(xyz)
                for xyz in _compute_rgb_to_xyz(chromaticities).T
            ]
        curve = b"para" + struct.pack(">4xH2x", 0 if gamma else 3)
        curve += _pack_fixed_point([gamma] if gamma else _SRGB_CURVE)
    except ArithmeticError, ValueError, struct.error:
        return None
    tags = dict(zip((b"rXYZ", b"gXYZ", b"bXYZ"), colorants, strict=True))
    tags |= dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve)
    offset, table = _HEADER_BYTES + 4 + _TAG_ENTRY_BYTES * len(tags), len(tags).to_bytes(4)
    for signature, content in tags.items():
        table += struct.pack(">4sII", signature, offset, len(content))
        offset += len(content)
    header = struct.pack(">I4xI12s12x4s28x", offset, 0x04300000, b"mntrRGB XYZ ", b"acsp")
    return (
        (header + _pack_fixed_point(_D50)).ljust(_HEADER_BYTES, b"\0")
        + table
        + b"".join(tags.values())
    )


def _compute_rgb_to_xyz(chromaticities: Chromaticities) -> np.ndarray:
    """Return the 3x3 matrix from linear RGB to XYZ under D50, the ICC connection space."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    points = np.stack([x, y, 1 - x - y])
    white, primaries = points[:, 0] / y[0], points[:, 1:]
    to_xyz = primaries * np.linalg.solve(primaries, white)
    cone_gains = (_BRADFORD @ _D50) / (_BRADFORD @ white)
    return np.linalg.solve(_BRADFORD, cone_gains[:, None] * _BRADFORD @ to_xyz)


def _pack_fixed_point(values: Iterable[float]) -> bytes:
    """Encode as s15Fixed16Number."""
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)
