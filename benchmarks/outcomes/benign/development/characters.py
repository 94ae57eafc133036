"""Digits and letters, which are also what a reprogramming attack sends."""

from collections.abc import Iterator
from string import ascii_uppercase

import numpy as np
from PIL import ImageDraw
from sklearn.datasets import load_digits

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    Field,
    blend,
    compute_radius,
    draw_color,
    draw_noise,
    load_font,
    to_image,
    upsample_field,
)
from benchmarks.outcomes.dataset import Dataset

_MAX_DIGIT_VALUE = 16


def _iterate_digits(side: int, rng: np.random.Generator) -> Iterator[Field]:
    """Yield scikit-learn's handwritten digits as ink coverage in 0..1, HxWx1."""
    for digit in rng.permutation(load_digits().images):
        coverage = upsample_field(digit[..., None] / _MAX_DIGIT_VALUE, side)
        yield (2.5 * (coverage - 0.3)).clip(0, 1)


def render_digits(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Yield 28x28 grayscale digits, white on black."""
    return (255 * np.pad(digit[..., 0], 4) for digit in _iterate_digits(20, rng))


def render_form_digits(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Scan one field of a form, which is printed on colored guilloche security paper."""
    rows, columns = np.indices((SIDE, SIDE, 1), np.float32)[:2]
    petals = np.sin(int(rng.integers(6, 14)) * np.arctan2(rows - SIDE / 2, columns - SIDE / 2))
    form = np.full((SIDE, SIDE, 3), 240, np.float32)
    for amplitude in (5, -5):
        lines = np.sin(70 * compute_radius() + amplitude * petals).clip(0) ** 4
        form = blend(form, np.array(draw_color(rng), np.float32), 0.7 * lines)
    form[78:-78, 78:-78], form[80:-80, 80:-80] = 40, 250
    field, ink_color = np.s_[88:-88, 88:-88], np.array([20, 30, 100], np.float32)
    for digit in _iterate_digits(SIDE - 2 * 88, rng):
        scan = form.copy()
        scan[field] = blend(scan[field], ink_color, digit)
        yield scan + 1.5 * draw_noise(rng, channel_count=1)


def render_captchas(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    while True:
        image = to_image(215 + 25 * draw_noise(rng))
        canvas = ImageDraw.Draw(image)
        for left in range(28, SIDE - 40, 40):
            letter = ascii_uppercase[rng.integers(len(ascii_uppercase))]
            canvas.text((left, int(rng.integers(70, 120))), letter, draw_color(rng), load_font(56))
        for endpoints in rng.integers(0, SIDE, (6, 4)).tolist():
            canvas.line(endpoints, draw_color(rng), 2)
        yield image
