"""A model's resize, crop and normalization parameters."""

import math
from dataclasses import dataclass
from typing import Literal

from PIL import Image

Box = tuple[float, float, float, float]
"""Left, top, right, bottom."""

_MAX_RESIZE_TO_CROP_RATIO = 64
"""Above this ratio of areas, only the region that the crop retains is resized."""


@dataclass(frozen=True)
class Preprocessing:
    height: int
    width: int
    crop_pct: float
    crop_mode: Literal["center", "squash"]
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def resize(self) -> tuple[int, int]:
        """The height and width before cropping: minimums for "center", and exact for "squash"."""
        return math.floor(self.height / self.crop_pct), math.floor(self.width / self.crop_pct)

    def resize_and_crop(self, image: Image.Image, box: Box | None = None) -> Image.Image:
        """Return the same pixels as timm's transform, for the region `box` or the whole image."""
        x, y, right, bottom = box or (0, 0, *image.size)
        height, width = self._compute_resized_size(bottom - y, right - x)
        top, left = round((height - self.height) / 2), round((width - self.width) / 2)
        resampling = Image.Resampling[self.interpolation.upper()]
        if height * width <= _MAX_RESIZE_TO_CROP_RATIO * self.height * self.width:
            crop_box = (left, top, left + self.width, top + self.height)
            return image.resize((width, height), resampling, box).crop(crop_box)

        # Resizing a whole 1x60,000 image would allocate three gigapixels. Resizing only the
        # cropped region changes the rounding of a few pixels.
        y_scale, x_scale = (bottom - y) / height, (right - x) / width
        box = (
            x + left * x_scale,
            y + top * y_scale,
            min(x + (left + self.width) * x_scale, right),
            min(y + (top + self.height) * y_scale, bottom),
        )
        return image.resize((self.width, self.height), resampling, box)

    def _compute_resized_size(self, height: float, width: float) -> tuple[int, int]:
        target_height, target_width = self.resize
        if self.crop_mode == "squash":
            return target_height, target_width
        if target_height == target_width:
            min_side = min(height, width)
            return int(target_height * height // min_side), int(target_width * width // min_side)
        ratio = min(height / target_height, width / target_width)
        return round(height / ratio), round(width / ratio)
