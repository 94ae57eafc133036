"""Builders of upload generators from the dataset's images."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

import numpy as np
from PIL import Image

from benchmarks.outcomes.benign.encoding import Format, Output, encode_upload
from benchmarks.outcomes.benign.kind import Upload, UploadGenerator
from benchmarks.outcomes.benign.pixels import SIDE
from benchmarks.outcomes.dataset import Dataset, load_image

type Renderer = Callable[[Dataset, np.random.Generator], Iterator[Output]]
"""Yields one account's images, before encoding."""
type Edit = Callable[[Image.Image, np.random.Generator], Iterator[Output]]
"""Yields versions of one RGB image of side `SIDE`. A video of one scene is an infinite edit."""


def iterate_images(
    dataset: Dataset, rng: np.random.Generator, subdirectory: str = "photos"
) -> Iterator[Image.Image]:
    """Load each RGB image of `subdirectory` once, in random order."""
    files = dataset.list_files(subdirectory)
    return (load_image(files[index]) for index in rng.permutation(len(files)))


def create_file_generator(subdirectory: str) -> UploadGenerator:
    """Return a generator of the unchanged files of `subdirectory`, sorted by path."""
    return lambda dataset, _: (path.read_bytes() for path in dataset.list_files(subdirectory))


def create_shuffled_file_generator(*subdirectories: str) -> UploadGenerator:
    """Return a generator of the unchanged files of `subdirectories`, in random order."""

    def generate_files(dataset: Dataset, rng: np.random.Generator) -> Iterator[Upload]:
        files = [path for name in subdirectories for path in dataset.list_files(name)]
        return (files[index].read_bytes() for index in rng.permutation(len(files)))

    return generate_files


def create_generator(render: Renderer, upload_format: Format) -> UploadGenerator:
    def generate_uploads(dataset: Dataset, rng: np.random.Generator) -> Iterator[Upload]:
        return (encode_upload(output, upload_format) for output in render(dataset, rng))

    return generate_uploads


def create_edit_generator(
    edit: Edit, upload_format: Format, subdirectories: Sequence[str] = ("photos",)
) -> UploadGenerator:
    """Return an infinite generator that edits a random image of each subdirectory in turn."""

    def render_versions(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
        for subdirectory in cycle(subdirectories):
            [image] = dataset.sample_images(subdirectory, 1, rng)
            yield from edit(image.resize((SIDE, SIDE)), rng)

    return create_generator(render_versions, upload_format)
