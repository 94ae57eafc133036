"""Converts pixels from a file's ICC profile to sRGB."""

import io
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_LEVELS = bytes(range(256))
_GRAY_RAMP = Image.frombytes("L", (256, 1), _LEVELS)
_COLOR_GRID = Image.fromarray(
    (np.indices((6, 6, 6), np.uint8).reshape(3, 1, -1).transpose(1, 2, 0) * 51).copy()
)
_MAX_IDENTITY_ERROR = 1
"""In levels. sRGB profiles from different vendors differ by rounding."""
_MAX_SIMILAR_CURVE_ERROR = 10
"""In levels. Gamma 2.2, as in Adobe RGB, is 9 levels from the sRGB curve at most."""


@dataclass(frozen=True)
class ColorTransform:
    transform: ImageCms.ImageCmsTransform
    commutes_with_resize: bool
    """The tone curve is close to sRGB's, so converting after the resize gives the same pixels."""

    def apply(self, image: Image.Image) -> Image.Image:
        """Return the RGB or RGBA version of `image`."""
        mode = self.transform.input_mode
        return self.transform.apply(image if image.mode == mode else image.convert(mode))


@lru_cache(maxsize=8)
def build_color_transform(profile: bytes, mode: str) -> ColorTransform | None:
    """Return the transform for images of `mode`: RGB, RGBA or CMYK.

    The result is None if the profile is equivalent to sRGB, invalid, or for another color
    space. Viewers ignore the last two as well.
    """
    if not (transform := _build_transform(profile, mode)):
        return None
    if mode == "CMYK":  # Inks do not mix linearly, so they cannot be resized.
        return ColorTransform(transform, commutes_with_resize=False)
    curve_error, color_error = (
        _measure_change(transform, sample.convert(mode)) for sample in (_GRAY_RAMP, _COLOR_GRID)
    )
    if max(curve_error, color_error) <= _MAX_IDENTITY_ERROR:
        return None
    return ColorTransform(transform, curve_error <= _MAX_SIMILAR_CURVE_ERROR)


@lru_cache(maxsize=8)
def build_gray_curve(profile: bytes | None, is_high_depth: bool = False) -> bytes:
    """Return the sRGB level for each of the 256 gray levels, under a gray or an RGB profile.

    LittleCMS's default transform, which viewers use, is too coarse in the shadows for samples of
    more than 8 bits. `is_high_depth` selects the exact one.
    """
    flags = ImageCms.Flags.NOOPTIMIZE if is_high_depth else ImageCms.Flags.NONE
    for mode in ("L", "RGB"):
        if profile and (transform := _build_transform(profile, mode, flags)):
            curve = transform.apply(_GRAY_RAMP.convert(mode)).getchannel("G").tobytes()
            error = max(abs(output - level) for level, output in enumerate(curve))
            return curve if error > _MAX_IDENTITY_ERROR else _LEVELS
    return _LEVELS


def apply_gray_curve(image: Image.Image, curve: bytes) -> Image.Image:
    if curve == _LEVELS:
        return image
    if image.has_transparency_data:
        return image.convert("LA").point(list(curve + _LEVELS))
    return image.convert("L").point(list(curve))


def _build_transform(
    profile: bytes, mode: str, flags: ImageCms.Flags = ImageCms.Flags.NONE
) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGBA" if mode == "RGBA" else "RGB",
            # LittleCMS's one-pixel cache is not safe to share between threads.
            flags=flags | ImageCms.Flags.NOCACHE,
        )
    except OSError, ImageCms.PyCMSError:
        return None


def _measure_change(transform: ImageCms.ImageCmsTransform, sample: Image.Image) -> int:
    return int(np.abs(np.asarray(transform.apply(sample), int) - np.asarray(sample)).max())
