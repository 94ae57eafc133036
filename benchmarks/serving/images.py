"""Builds the images that the load tests send."""

import io
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_LARGE_JPEG_COUNT = 48


def list_photos(dataset_directory: Path) -> list[Path]:
    """Return the paths of the dataset's photos, sorted."""
    return sorted(dataset_directory.glob("photos/*/*.jpg"))


def load_small_jpegs(dataset_directory: Path) -> list[bytes]:
    """Return every photo as a JPEG of 500x375, the most common size in ImageNet."""
    return [_encode_jpeg(_load_resized(p, (500, 375))) for p in list_photos(dataset_directory)]


def build_large_jpeg(path: Path, random: np.random.Generator) -> bytes:
    """Upscale to 12 megapixels and add sensor noise, to match the file size of a phone photo."""
    pixels = np.asarray(_load_resized(path, (4000, 3000)))
    noise = random.integers(-7, 8, (3000, 4000, 1), np.int16)
    return _encode_jpeg(Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)))


def load_large_jpegs(dataset_directory: Path) -> list[bytes]:
    """Return the first photos as 12-megapixel JPEGs."""
    random, paths = np.random.default_rng(0), list_photos(dataset_directory)
    return [build_large_jpeg(path, random) for path in paths[:_LARGE_JPEG_COUNT]]


def generate_history_images(dataset_directory: Path) -> Iterator[NDArray[np.uint8]]:
    """Yield distinct 224x224x3 arrays: each image of `objects/`, in eight orientations."""
    paths = sorted(dataset_directory.glob("objects/*/*.jpg"))
    arrays = [np.asarray(_load_resized(path, (224, 224))) for path in paths]
    for row_step, rotation_count, array in product((1, -1), range(4), arrays):
        yield np.ascontiguousarray(np.rot90(array[::row_step], rotation_count))


def _load_resized(path: Path, size: tuple[int, int]) -> Image.Image:
    return Image.open(path).convert("RGB").resize(size)


def _encode_jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()
