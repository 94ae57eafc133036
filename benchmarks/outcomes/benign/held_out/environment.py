"""Video from a fixed camera under changing light and weather."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    Field,
    Levels,
    advance_noise,
    blend,
    compute_radius,
    draw_noise,
    draw_smooth_noise,
    resize_square,
    upsample_field,
)

_CHROMA_TO_RGB = np.array([(0, -0.344, 1.772), (1.402, -0.714, 0)], np.float32)
_LAMP_COUNT = 4


def render_low_light(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield high-ISO frames after denoising: fine luma noise, coarse chroma noise and banding."""
    scene = 12 + rng.uniform(0.3, 0.6) * resize_square(image)
    luma_rms, chroma_rms = rng.uniform(1, 4), rng.uniform(3, 8)
    chroma_grid_side = int(rng.integers(24, 97))
    while True:
        chroma_noise = draw_smooth_noise(rng, chroma_grid_side, 2) @ _CHROMA_TO_RGB
        luma_noise = draw_noise(rng, channel_count=1)
        row_noise = 0.4 * rng.standard_normal((SIDE, 1, 1), np.float32)
        yield scene + chroma_rms * chroma_noise + luma_rms * (luma_noise + row_noise)


def render_colored_light(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Light the scene with fixed RGB spotlights, whose colors change independently."""
    scene, centers = resize_square(image), rng.uniform(-0.9, 0.9, (_LAMP_COUNT, 2)).tolist()
    beams = np.concatenate([np.exp(-2 * compute_radius(x, y) ** 2) for x, y in centers], axis=-1)
    color_state = rng.standard_normal((_LAMP_COUNT, 3), np.float32)
    correlation = rng.uniform(0.3, 0.95)
    while True:
        color_state = advance_noise(color_state, correlation, rng)
        illumination = 0.35 + beams @ (0.4 + 0.3 * color_state).clip(0, 1)
        yield scene * illumination + 1.5 * draw_noise(rng, channel_count=1)


def render_rain(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield hazy frames, each with new motion-blurred streaks along the wind's direction."""
    scene = 25 + 0.7 * resize_square(image)
    streak_count, slope = int(rng.integers(100, 500)), rng.uniform(-0.35, 0.35)
    while True:
        streaks = Image.new("L", (SIDE, SIDE))
        canvas = ImageDraw.Draw(streaks)
        parameters = rng.uniform((-20, -20, 6, 30), (SIDE + 20, SIDE, 28, 140), (streak_count, 4))
        for left, top, length, opacity in parameters.tolist():
            canvas.line((left, top, left + slope * length, top + length), int(opacity))
        coverage = resize_square(streaks.filter(ImageFilter.SMOOTH))[..., None] / 255
        yield blend(scene, 235, coverage) + draw_noise(rng, channel_count=1)


def render_heat_shimmer(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Warp the scene by rising turbulence, which is strongest near the ground."""
    scene, turbulence = resize_square(image), draw_noise(rng, int(rng.integers(16, 40)), 2)
    displacement_rms = rng.uniform(0.5, 2) * np.linspace(0.3, 1, SIDE, dtype=np.float32)
    while True:
        turbulence = advance_noise(np.roll(turbulence, -1, axis=0), 0.8, rng)
        yield _warp_scene(scene, displacement_rms[:, None, None] * upsample_field(turbulence))


def _warp_scene(scene: Levels, displacement: Field) -> Levels:
    """Resample `scene` at offsets in pixels, given as HxWx2 in x, y order."""
    axis = np.linspace(-1, 1, SIDE, dtype=np.float32)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1) + displacement * (2 / (SIDE - 1))
    planes = torch.from_numpy(scene).permute(2, 0, 1)[None]
    warped = torch.nn.functional.grid_sample(
        planes, torch.from_numpy(grid)[None], padding_mode="border", align_corners=True
    )
    return warped[0].permute(1, 2, 0).numpy()


def render_time_lapse(image: Image.Image, rng: np.random.Generator) -> Iterator[Output]:
    """Yield days of 150 frames, with drifting cloud shadows and warm light at dawn and dusk."""
    scene, clouds = resize_square(image), draw_noise(rng, 6, 1)
    for frame_index in count(int(rng.integers(150))):
        clouds = advance_noise(np.roll(clouds, 1, axis=1), 0.85, rng)
        elevation = abs(np.sin(np.pi * frame_index / 150))
        sunlight = np.array([0.6, 0.42, 0.3]) + elevation * np.array([0.4, 0.58, 0.7])
        transmittance = 0.82 + 0.18 * np.tanh(2 * upsample_field(clouds))
        frame = scene * sunlight.astype(np.float32) * transmittance
        yield frame + 1.5 * draw_noise(rng, channel_count=1)
