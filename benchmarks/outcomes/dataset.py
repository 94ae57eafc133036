"""The benchmark's two splits. They share no image file, no random draw and no secret."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

CLIP_SUBDIRECTORIES = ("honest/cctv", "honest/film", "honest/robot")
_IMAGE_SUFFIXES = (".jpg", ".png")


class Split(StrEnum):
    DEVELOPMENT = "development"
    """Traffic that a detector may be tuned on."""
    HELD_OUT = "held-out"
    """Traffic for reporting only."""


@dataclass(frozen=True)
class Dataset:
    """One split of the evaluation images under `directory`."""

    split: Split
    directory: Path
    seed: int = 0
    """Changes the random draws and the secrets, but not the files of the split."""

    def list_files(self, subdirectory: str) -> list[Path]:
        """Return this split's image files under `subdirectory`, sorted by path.

        Files alternate between the splits, and a file's split does not depend on which of its
        ancestors is listed. Byte-identical files are in the same split. A video clip is cut in
        two instead, because adjacent frames are near-duplicates.

        Raises:
            FileNotFoundError: `subdirectory` has no .jpg or .png file in this split.
        """
        files = _select_files(self.directory, subdirectory, self.split)
        if not files:
            directory = self.directory / subdirectory
            raise FileNotFoundError(
                f"expected .jpg or .png files of the {self.split} split in {directory}, found none"
            )
        return list(files)

    def sample_images(
        self, subdirectory: str, count: int, rng: np.random.Generator
    ) -> list[Image.Image]:
        """Load `count` distinct RGB images in random order, or all if there are fewer."""
        files = self.list_files(subdirectory)
        return [load_image(files[index]) for index in rng.permutation(len(files))[:count]]

    def derive_secret(self, label: object) -> bytes:
        """Return 32 bytes that depend only on the split, the seed and `str(label)`."""
        return hashlib.sha256(f"{self.split} {self.seed} {label}".encode()).digest()

    def create_rng(self, label: str) -> np.random.Generator:
        return np.random.default_rng(list(self.derive_secret(label)))


def load_image(file: Path | BinaryIO) -> Image.Image:
    """Decode `file` to RGB."""
    with Image.open(file) as image:
        return image.convert("RGB")


@cache
def _select_files(root: Path, subdirectory: str, split: Split) -> tuple[Path, ...]:
    assignment, directory = _assign_splits(root, Path(subdirectory).parts[0]), root / subdirectory
    return tuple(
        path for path in assignment if assignment[path] is split and path.is_relative_to(directory)
    )


@cache
def _assign_splits(root: Path, top_directory: str) -> dict[Path, Split]:
    files = sorted(p for p in (root / top_directory).rglob("*") if p.suffix in _IMAGE_SUFFIXES)
    splits = (Split.DEVELOPMENT, Split.HELD_OUT)
    splits_by_digest: dict[bytes, Split] = {}
    assignment = {}
    for index, path in enumerate(files):
        digest = hashlib.sha256(path.read_bytes()).digest()
        assignment[path] = splits_by_digest.setdefault(digest, splits[index % 2])
    for clip in CLIP_SUBDIRECTORIES:
        frames = [path for path in files if path.parent == root / clip]
        assignment |= {path: splits[2 * index // len(frames)] for index, path in enumerate(frames)}
    return assignment
