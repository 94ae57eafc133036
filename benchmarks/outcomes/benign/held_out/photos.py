"""Distinct on-task photos, as different upload pipelines deliver them."""

from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image, ImageFilter, ImageOps

from benchmarks.outcomes.benign.encoding import Format, Output, encode_file
from benchmarks.outcomes.benign.streams import iterate_images
from benchmarks.outcomes.dataset import Dataset

_EXIF_ROTATE_CLOCKWISE = 6


def generate_phone_photos(dataset: Dataset, rng: np.random.Generator) -> Iterator[bytes]:
    """Yield sharpened 4:3 JPEG files. Portraits are stored rotated, with an EXIF orientation."""
    for image in iterate_images(dataset, rng):
        exif, stored = Image.Exif(), image.filter(ImageFilter.DETAIL)
        if rng.integers(2):
            exif[ExifTags.Base.Orientation] = _EXIF_ROTATE_CLOCKWISE
            stored = stored.transpose(Image.Transpose.ROTATE_90)
        yield encode_file(ImageOps.fit(stored, (400, 300)), Format.JPEG, quality=92, exif=exif)


def generate_webp_thumbnails(dataset: Dataset, rng: np.random.Generator) -> Iterator[bytes]:
    side, quality = int(rng.choice([96, 128, 160])), int(rng.integers(50, 81))
    for image in iterate_images(dataset, rng):
        yield encode_file(ImageOps.fit(image, (side, side)), Format.WEBP, quality=quality, method=2)


def render_detection_crops(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Yield one to four boxes of each photo, as an object detector's first stage proposes."""
    for image in iterate_images(dataset, rng):
        for _ in range(rng.integers(1, 5)):
            size = rng.uniform(0.35, 0.9, 2) * image.size
            corner = rng.random(2) * (image.size - size)
            yield image.crop((*corner, *(corner + size)))
