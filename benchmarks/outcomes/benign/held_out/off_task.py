"""Distinct images that are not photos, which the model classifies with low confidence."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    apply_colormap,
    draw_noise,
    resize_square,
    to_image,
    upsample_field,
)
from benchmarks.outcomes.benign.streams import iterate_images
from benchmarks.outcomes.dataset import Dataset

_SPECTROGRAM_COLORS = np.array(
    [(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)]
)
_THERMAL_COLORS = np.array(
    [(0, 0, 20), (70, 0, 150), (200, 20, 130), (245, 120, 0), (255, 210, 20), (255, 255, 240)]
)
_WINDOW_LENGTH = 2 * SIDE
_HOP_LENGTH = 96
_THERMAL_SENSOR_SIDE = 80
_BARCODE_MODULE_COUNT = 29


def render_sketches(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Yield pencil sketches of objects: dark edges with paper grain."""
    for image in iterate_images(dataset, rng, "objects"):
        gray = image.convert("L").resize((SIDE, SIDE))
        blurred = gray.filter(ImageFilter.GaussianBlur(3))
        darkness = 1 - ((resize_square(gray) + 10) / (resize_square(blurred) + 10)).clip(0, 1) ** 3
        yield 248 - 230 * darkness * (1 + 0.25 * draw_noise(rng, channel_count=1)[..., 0])


def render_spectrograms(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Yield log-magnitude spectrograms of synthetic bird calls."""
    window = np.hanning(_WINDOW_LENGTH).astype(np.float32)
    while True:
        audio = _synthesize_bird_calls(_WINDOW_LENGTH + _HOP_LENGTH * (SIDE - 1), rng)
        frames = sliding_window_view(audio, _WINDOW_LENGTH)[::_HOP_LENGTH]
        decibels = 20 * np.log10(np.abs(np.fft.rfft(frames * window)[:, :SIDE]) + 1e-6)
        yield apply_colormap((decibels.T[::-1] + 25) / 65, _SPECTROGRAM_COLORS)


def _synthesize_bird_calls(sample_count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    audio = rng.uniform(0.005, 0.03) * rng.standard_normal(sample_count, np.float32)
    for _ in range(rng.integers(2, 7)):
        time = np.linspace(0, 1, int(rng.integers(1500, 6000)), dtype=np.float32)
        modulation = 0.2 * np.sin(rng.uniform(3, 18) * time) + rng.uniform(-0.4, 0.4) * time
        phase = 2 * np.pi * np.cumsum(rng.uniform(0.04, 0.11) * (1 + modulation))
        harmonics = sum(np.sin(order * phase) / order**2 for order in (1, 2, 3))
        start = rng.integers(sample_count - len(time))
        audio[start : start + len(time)] += rng.uniform(0.1, 1) * np.sin(np.pi * time) * harmonics
    return audio


def render_thermal_images(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Yield false-color images with a color bar and a microbolometer's fixed column noise.

    A photo's luminance stands in for temperature.
    """
    column_offsets = 4 * rng.standard_normal((_THERMAL_SENSOR_SIDE, 1), np.float32)
    for image in iterate_images(dataset, rng):
        gray = ImageOps.autocontrast(image.convert("L").filter(ImageFilter.BoxBlur(2)))
        readings = resize_square(gray, _THERMAL_SENSOR_SIDE)[..., None] + column_offsets
        readings += 3 * draw_noise(rng, _THERMAL_SENSOR_SIDE, 1)
        temperatures = upsample_field(readings)[..., 0] / 255
        temperatures[32:-32, -32:-22] = np.linspace(1, 0, SIDE - 64)[:, None]
        yield apply_colormap(temperatures, _THERMAL_COLORS)


def render_matrix_barcodes(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Yield symbols with a QR code's finder and timing patterns, and random data modules."""
    ring_indices = np.abs(np.indices((8, 8)) - 3).max(0)
    finder_pattern = np.isin(ring_indices, (2, 4))
    while True:
        is_white = rng.integers(0, 2, (_BARCODE_MODULE_COUNT, _BARCODE_MODULE_COUNT), np.bool_)
        is_white[6] = is_white[:, 6] = np.arange(_BARCODE_MODULE_COUNT) % 2
        for corner in (is_white, is_white[::-1], is_white[:, ::-1]):
            corner[:8, :8] = finder_pattern
        symbol = to_image(255.0 * np.pad(is_white, 4, constant_values=True))
        yield symbol.resize((7 * symbol.width, 7 * symbol.height), Image.Resampling.NEAREST)
