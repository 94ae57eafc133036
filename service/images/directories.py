"""Reads a directory of images with the same decoder that serves requests."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from defense.features.pixels import Pixels
from service.errors import ApiError, SetupError, UnsupportedError
from service.images.files import decode_file
from service.images.preprocessing import Preprocessing
from service.observability.progress import track_progress

logger = logging.getLogger(__name__)


def list_files(directory: Path) -> list[Path]:
    """Return the non-hidden files in `directory`, recursively and following symbolic links."""
    return sorted(_iterate_files(directory, ancestors=frozenset()))


def _iterate_files(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if (resolved := directory.resolve()) in ancestors:  # A symbolic link cycle.
        return
    for path in directory.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _iterate_files(path, ancestors | {resolved})
        elif path.is_file():
            yield path
        elif path.is_symlink():
            logger.warning("Skipped %s. It is a broken symbolic link.", path)


def read_images(
    directory: Path,
    preprocessing: Preprocessing,
    max_pixels: float,
    shuffle_rng: np.random.Generator | None = None,
) -> Iterator[tuple[Path, Pixels]]:
    """Yield the path and pixels of each image in `directory`, recursively.

    Hidden files and unsupported formats are skipped silently, and invalid images with a warning.

    Args:
        shuffle_rng: Shuffles the files. Without it, they are sorted by path.

    Raises:
        SetupError: The directory contains no decodable image.
    """
    paths = list_files(directory)
    if shuffle_rng:
        paths = [paths[index] for index in shuffle_rng.permutation(len(paths))]
    has_images = False
    for path in track_progress(paths, "Reading images"):
        try:
            yield path, decode_file(path.read_bytes(), preprocessing, max_pixels)
            has_images = True
        except UnsupportedError:
            continue
        except ApiError as error:
            logger.warning("Skipped %s. %s", path, error)
    if not has_images:
        raise SetupError(f"No images found in {directory}.")
