"""Images that many customers send, and an attacker's probes that imitate them."""

import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image

from attack_client.program import Frame
from attack_client.query_encoding import pad_for_crop
from benchmarks.outcomes.dataset import Dataset
from defense.features.pixels import Floats
from service.images.uploads import Upload

SIDE = 224
_BORDER_WIDTH = 24
_CENTER = (slice(_BORDER_WIDTH, -_BORDER_WIDTH),) * 2
_BORDER_MASK = np.ones((SIDE, SIDE, 1), np.float32)
_BORDER_MASK[_CENTER] = 0
_UNBORDERED_IMAGE_COUNT = 8
_JPEG_QUALITY_RANGE = (70, 96)
_PROBE_RMS_CHOICES = (0.05, 2.0, 8.0)
"""In 8-bit levels."""
_PROBE_PAIR_COUNT = 3
_SMOOTH_PROBE_GRID_SIZE = 14
_BASE_QUERY_PROBABILITIES = (0.6, 0.2, 0.2)
"""Of a popular image, of its border around another one, and of a noise program around it."""


def _sample_color_field(grid_size: int, rng: np.random.Generator) -> Floats:
    return _resize_image(Image.fromarray(rng.integers(0, 256, (grid_size, grid_size, 3), np.uint8)))


def _sample_stripes(color_count: int, slope: int, rng: np.random.Generator) -> Floats:
    rows, columns = np.indices((SIDE, SIDE))
    stripe_indices = (columns + slope * rows) // rng.integers(1, 7) % color_count
    return np.asarray(rng.integers(0, 256, (color_count, 3))[stripe_indices], np.float32)


_BORDER_SAMPLERS = (
    *(partial(_sample_color_field, grid_size) for grid_size in (1, 2, 8, 24, 64, 128)),
    *(partial(_sample_stripes, count, slope) for count, slope in ((2, 0), (2, 1), (7, -1))),
)
"""From a solid color to glitter, and stripes."""


def sample_popular_images(dataset: Dataset, rng: np.random.Generator) -> list[Floats]:
    """Return 224x224x3 photos in 0..255. Some have a decorative border."""
    photos = dataset.sample_images("photos", _UNBORDERED_IMAGE_COUNT + len(_BORDER_SAMPLERS), rng)
    images = [_resize_image(photo) for photo in photos]
    for image, sample_border in zip(images, _BORDER_SAMPLERS, strict=False):
        image[:] = np.where(_BORDER_MASK, sample_border(rng), image)
    return images


def encode_customer_upload(
    levels: Floats, resize: tuple[int, int], rng: np.random.Generator
) -> Upload:
    """Return `levels` in a random format: float32, float16 widened to float32, PNG or JPEG."""
    upload_format = str(rng.choice(["float32", "float16", "PNG", "JPEG"]))
    if upload_format in ("float32", "float16"):
        return _convert_to_tensor(levels).astype(upload_format).astype(np.float32)
    buffer, quality = io.BytesIO(), int(rng.integers(*_JPEG_QUALITY_RANGE))
    image = Image.fromarray(pad_for_crop(levels.astype(np.uint8), resize))
    image.save(buffer, upload_format, quality=quality, compress_level=0)
    return buffer.getvalue()


def sample_poisoning_probes(images: Sequence[Floats], rng: np.random.Generator) -> list[Floats]:
    """Return one account's antithetic probes around one of `images`, as tensors in 0..1."""
    image, other_image = (images[index] for index in rng.integers(len(images), size=2))
    match rng.choice(len(_BASE_QUERY_PROBABILITIES), p=_BASE_QUERY_PROBABILITIES):
        case 0:
            base_query = image
        case 1:
            base_query = np.where(_BORDER_MASK, image, other_image)
        case _:
            program = 127.5 * (1 + np.tanh(rng.standard_normal(image.shape, np.float32)))
            base_query = np.where(_BORDER_MASK, program, image)
    amplitude = np.float32(rng.choice(_PROBE_RMS_CHOICES)) * (_BORDER_MASK, 1)[rng.integers(2)]
    grid_size, channel_count = ((SIDE, 3), (SIDE, 1), (_SMOOTH_PROBE_GRID_SIZE, 3))[rng.integers(3)]
    frame = Frame((SIDE, SIDE), SIDE - 2 * _BORDER_WIDTH, 0 if grid_size == SIDE else grid_size)
    probes = []
    for _ in range(_PROBE_PAIR_COUNT):
        weights = rng.standard_normal((grid_size, grid_size, channel_count), np.float32)
        direction = frame.upsample_weights(weights)
        step = amplitude * direction / direction.std()
        probes += [_convert_to_tensor(base_query + step), _convert_to_tensor(base_query - step)]
    return probes


def _resize_image(image: Image.Image) -> Floats:
    return np.array(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC), np.float32)


def _convert_to_tensor(levels: Floats) -> Floats:
    return np.asarray((levels / 255).clip(0, 1), np.float32)
