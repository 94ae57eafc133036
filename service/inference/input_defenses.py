"""Builds and applies the serving layers, the per-query defenses of PROBEWALL_LAYERS."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import torch

from defense.features.pixels import Floats, Pixels, to_levels
from service.errors import SetupError
from service.images.directories import read_images
from service.images.preprocessing import Preprocessing
from service.settings import PREFIX, Settings

if TYPE_CHECKING:
    from defense.hardening.layers import DefenseLayers

_MAX_QUILTING_IMAGES = 200


def create_layers(
    specification: str, settings: Settings, preprocessing: Preprocessing, seed: int | None = None
) -> DefenseLayers:
    """Build the layers of a `specification` such as "jpeg:50,crop".

    Args:
        seed: Seeds the randomized layers. Omit it when serving, so that they are unpredictable.

    Raises:
        SetupError: `specification` is invalid, or quilting has no directory of images.
    """
    from defense.hardening.layers import DefenseLayers  # Its dependencies add a second to startup.

    def read_quilting_images() -> Iterator[Pixels]:
        if not (directory := settings.quilting_dir) or not directory.is_dir():
            raise SetupError(
                f"Quilting requires {PREFIX}QUILTING_DIR to be a directory of clean images."
            )
        max_pixels = settings.max_megapixels * 1e6
        images = read_images(directory, preprocessing, max_pixels, np.random.default_rng(0))
        yield from (image for _, image in islice(images, _MAX_QUILTING_IMAGES))

    try:
        return DefenseLayers(specification, read_quilting_images(), seed)
    except ValueError as error:
        raise SetupError(f"Invalid setting layers ({PREFIX}LAYERS): {error}.") from None


def apply_layers(layers: DefenseLayers, image: Pixels) -> Floats:
    """Return `image` after the input transformations, as HxWx3 float32 in 0..1."""
    batch = torch.from_numpy(to_levels(image) / 255).permute(2, 0, 1)[None]
    return layers.transform(batch)[0].permute(1, 2, 0).numpy()
