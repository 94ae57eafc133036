"""Loads the images to attack, and the photos from which benign queries are cropped."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from attack_client.errors import AttackError
from attack_client.program import PIXEL_LEVEL, FloatArray
from attack_client.tasks import Samples, load_image, sample_decoy_image

type Pixels = NDArray[np.uint8]

_BUNDLED_PHOTO_NAMES = (
    *("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"),
    *("camera.png", "coins.png", "clock_motion.png", "hubble_deep_field.jpg", "retina.jpg"),
    *("ihc.png", "moon.png", "brick.png", "grass.png", "gravel.png", "cell.png"),
)
_DECOY_SOURCE_SIDE = 448


def list_bundled_photos() -> list[Path]:
    """Return the paths of the photos that are installed with scikit-image."""
    return [Path(str(files("skimage") / "data" / name)) for name in _BUNDLED_PHOTO_NAMES]


def list_image_files(directory: Path) -> list[Path]:
    """Return the image files under `directory`, sorted.

    Raises:
        AttackError: There are none.
    """
    suffixes = Image.registered_extensions()
    paths = sorted(
        path
        for path in directory.rglob("[!.]*")
        if path.suffix.lower() in suffixes and path.is_file()
    )
    if not paths:
        raise AttackError(f"{directory} contains no image files.")
    return paths


def load_images(paths: Sequence[Path], input_size: tuple[int, int]) -> Pixels:
    """Return NxHxWx3 images, resized to `input_size` without cropping.

    Raises:
        AttackError: A file is not a readable image.
    """
    images = []
    for path in paths:
        if (square_image := load_image(path, max(input_size))) is None:
            raise AttackError(f"{path} is not a readable image.")
        images.append(np.asarray(Image.fromarray(square_image).resize(input_size[::-1])))
    return np.stack(images)


def to_float(image: Pixels) -> FloatArray:
    """Convert from 0..255 to -1..1."""
    return image * np.float32(PIXEL_LEVEL) - np.float32(1)


def create_benign_sampler(
    input_size: tuple[int, int], rng: np.random.Generator
) -> Callable[[], FloatArray]:
    """Return a function that samples a random crop of a bundled photo, in -1..1."""
    return lambda: sample_decoy_image(_load_decoy_sources(), input_size, rng)


@cache
def _load_decoy_sources() -> Samples:
    images = load_images(list_bundled_photos(), (_DECOY_SOURCE_SIDE, _DECOY_SOURCE_SIDE))
    return Samples(images, np.arange(len(images)))
