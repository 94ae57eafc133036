"""Loads sample photos and derives benign and adversarial queries from them."""

import io
from functools import cache

import numpy as np
from PIL import Image

from service.demo.benign_traffic import PHOTOS, get_sample_photo_path

SIZE = 224


@cache
def load_photo(name=PHOTOS[0]):
    with Image.open(get_sample_photo_path(name)) as image:
        return Image.fromarray(np.asarray(image.convert("RGB")))  # Drops the ICC profile.


def load_pixels(name=PHOTOS[0], side=SIZE):
    return np.array(load_photo(name).resize((side, side), Image.Resampling.BICUBIC))


def generate_distinct_images(count, seed=0, side=SIZE):
    """Yield `count` random crops of the sample photos as uint8 `(side, side, 3)` arrays."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        image = load_photo(PHOTOS[index % len(PHOTOS)])
        crop_side = int(min(image.size) * rng.uniform(0.3, 0.7))
        left, top = (int(rng.integers(extent - crop_side)) for extent in image.size)
        box = (left, top, left + crop_side, top + crop_side)
        yield np.array(image.resize((side, side), Image.Resampling.BICUBIC, box))


def add_frame(image, frame):
    query = frame.copy()
    query[12:-12, 12:-12] = image[12:-12, 12:-12]
    return query


def create_noise_program(seed=0):
    weights = np.random.default_rng(seed).standard_normal((SIZE, SIZE, 3))
    return quantize_levels((np.tanh(weights) + 1) * 127.5)


def generate_probes(count, seed=0):
    """Return `count` uint8 gradient-estimation probes of a photo in a random program's frame."""
    rng = np.random.default_rng(seed)
    base_query = add_frame(load_pixels(), create_noise_program(seed))
    return [quantize_levels(base_query + rng.normal(0, 2, base_query.shape)) for _ in range(count)]


def quantize_levels(levels):
    return np.rint(levels).clip(0, 255).astype(np.uint8)


def encode_image(image, format="PNG", **options):
    buffer = io.BytesIO()
    pil_image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    pil_image.save(buffer, format, **options)
    return buffer.getvalue()


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
