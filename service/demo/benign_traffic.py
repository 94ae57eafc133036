"""Generates benign traffic from the sample photos of scikit-image."""

import io
from collections.abc import Iterator
from importlib.resources import files
from itertools import count, cycle
from pathlib import Path

import numpy as np
from PIL import Image

PHOTOS = (
    "chelsea.png",
    "coffee.png",
    "astronaut.png",
    "rocket.jpg",
    "motorcycle_left.png",
    "camera.png",
    "coins.png",
    "ihc.png",
    "brick.png",
    "grass.png",
    "hubble_deep_field.jpg",
    "retina.jpg",
)


def get_sample_photo_path(name: str = PHOTOS[0]) -> Path:
    return Path(str(files("skimage") / "data" / name))


def generate_photo_crops(rng: np.random.Generator) -> Iterator[bytes]:
    """Yield an infinite sequence of JPEG files, each a random square crop of a sample photo."""
    for photo in cycle([_load_photo(name) for name in PHOTOS]):
        side = int(min(photo.size) * rng.uniform(0.3, 0.7))
        left, top = (int(rng.integers(length - side)) for length in photo.size)
        yield _encode_jpeg(photo.crop((left, top, left + side, top + side)))


def generate_video_frames(rng: np.random.Generator) -> Iterator[bytes]:
    """Yield an infinite JPEG video of a static scene with sensor noise and one moving object."""
    background = _load_photo("motorcycle_left.png").resize((370, 250))
    foreground = _load_photo(PHOTOS[0]).resize((75, 50))
    for frame_index in count():
        frame = background.copy()
        frame.paste(foreground, (frame_index * 3 % 445 - 75, 170))
        noisy = np.asarray(frame) + rng.normal(0, 2, (250, 370, 3))
        yield _encode_jpeg(Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)))


def _load_photo(name: str) -> Image.Image:
    return Image.open(get_sample_photo_path(name)).convert("RGB")


def _encode_jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()
