"""Video other than one plain fixed camera."""

from collections.abc import Iterator
from itertools import batched, count, cycle, islice

import numpy as np
from PIL import Image

from benchmarks.outcomes.benign.development.cameras import CAMERAS
from benchmarks.outcomes.benign.encoding import Format, Output
from benchmarks.outcomes.benign.kind import Upload
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    advance_noise,
    draw_noise,
    resize_square,
    upsample_field,
)
from benchmarks.outcomes.benign.streams import iterate_images
from benchmarks.outcomes.dataset import Dataset

_INTERLEAVED_CAMERA_COUNT = 6
_MIN_INTERLEAVED_NOISE_RMS = 1
_CLIP_FRAME_COUNT = 6
# Each step of an ease-out covers half of the remaining distance.
_FADE_CURVES = (1 - 0.5 ** np.arange(9), np.linspace(0, 1, 17))
_HOT_PIXEL_DUTY_CYCLE = 0.5


def generate_interleaved_cameras(dataset: Dataset, rng: np.random.Generator) -> Iterator[Upload]:
    cameras = [
        camera
        for camera in CAMERAS.values()
        if camera.upload_format in (Format.PNG, Format.JPEG)
        and camera.noise_rms_range[0] >= _MIN_INTERLEAVED_NOISE_RMS
    ]
    indices = rng.permutation(len(cameras))[:_INTERLEAVED_CAMERA_COUNT]
    feeds = [cameras[index].generate_frames(dataset, rng) for index in indices]
    return (next(feeds[rng.integers(len(feeds))]) for _ in count())


def generate_short_clips(dataset: Dataset, rng: np.random.Generator) -> Iterator[Upload]:
    for camera in cycle(CAMERAS.values()):
        yield from islice(camera.generate_frames(dataset, rng), _CLIP_FRAME_COUNT)


def render_cross_fades(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    slides = (image.resize((SIDE, SIDE)) for image in iterate_images(dataset, rng))
    for pair in batched(slides, 2, strict=False):
        for opacity in _FADE_CURVES[rng.integers(len(_FADE_CURVES))]:
            yield Image.blend(pair[0], pair[-1], opacity)


def render_hot_pixels(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield long exposures, in which fixed defective photosites blink in one channel each."""
    scene, noise_rms = 0.5 * resize_square(image), rng.uniform(0.3, 2)
    defect_indices = rng.choice(scene.size, int(rng.integers(20, 400)), replace=False)
    amplitudes = rng.uniform(40, 255, len(defect_indices))
    while True:
        frame = scene + noise_rms * draw_noise(rng)
        is_active = rng.random(len(defect_indices)) < _HOT_PIXEL_DUTY_CYCLE
        frame.flat[defect_indices] += amplitudes * is_active
        yield frame


def render_caustics(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield underwater frames, lit by a moving network of bright lines."""
    scene = resize_square(image) * np.array([0.45, 0.75, 0.85], np.float32)
    surface = draw_noise(rng, int(rng.integers(10, 20)), 1)
    while True:
        surface = advance_noise(surface, 0.9, rng)
        lines = np.exp(-5 * np.abs(upsample_field(surface)))
        yield scene * (0.85 + 0.7 * lines) + 2 * draw_noise(rng, channel_count=1)
