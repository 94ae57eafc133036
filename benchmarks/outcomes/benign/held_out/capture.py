"""Video whose frames differ because of the camera's motion or its network link."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from PIL import Image

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import SIDE, draw_noise, resize_square

_MACROBLOCK_SIDE = 16
_KEYFRAME_INTERVAL = 30


def render_burst(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield a handheld burst, in which the camera's angle and position take a random walk."""
    steps = rng.normal(0, (0.25, 1, 1), (int(rng.integers(8, 31)), 3))
    for angle, x_offset, y_offset in steps.cumsum(axis=0).tolist():
        moved = image.rotate(angle, Image.Resampling.BILINEAR, translate=(x_offset, y_offset))
        frame = resize_square(moved.crop((14, 14, SIDE - 14, SIDE - 14)))
        yield rng.normal(1, 0.01) * frame + 2 * draw_noise(rng, channel_count=1)


def render_patrol(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield frames of a zoomed pan-tilt camera that sweeps the scene back and forth."""
    view_side, period = SIDE * rng.uniform(0.5, 0.75), rng.uniform(40, 160)
    for frame_index in count():
        phase = 2 * np.pi * frame_index / period
        left, top = (SIDE - view_side) * (0.5 + 0.49 * np.sin([phase, phase / 3]))
        view = image.resize((SIDE, SIDE), box=(left, top, left + view_side, top + view_side))
        yield resize_square(view) + 2 * draw_noise(rng, channel_count=1)


def render_packet_loss(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Corrupt runs of macroblocks. The errors accumulate until the next keyframe."""
    scene, loss_rate = resize_square(image), rng.uniform(0.5, 2)
    while True:
        frame = scene + 2 * draw_noise(rng, channel_count=1)
        for _ in range(_KEYFRAME_INTERVAL):
            yield frame.copy()
            for _ in range(rng.poisson(loss_rate)):
                top, left = _MACROBLOCK_SIDE * rng.integers(0, SIDE // _MACROBLOCK_SIDE, 2)
                width = _MACROBLOCK_SIDE * rng.integers(1, 6)
                blocks = frame[top : top + _MACROBLOCK_SIDE, left : left + width]
                # Error concealment repeats the top row. The lost DC terms shift the color.
                blocks[:] = blocks[:1] + rng.normal(0, 12, 3)
