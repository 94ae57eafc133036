"""Distinct content inside a fixed surround, which is also the layout of an adversarial program."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.outcomes.benign.encoding import Output
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    compute_radius,
    draw_color,
    draw_noise,
    draw_smooth_noise,
    load_font,
    resize_square,
    to_image,
)
from benchmarks.outcomes.benign.streams import iterate_images
from benchmarks.outcomes.dataset import Dataset

_MENU_ITEMS = ("Home", "Search", "Albums", "Shared", "Recent", "Trash", "Settings")
_RGB_PHASES = np.array([0, 2, 4], np.float32) * np.pi / 3


def render_screenshots(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Show each photo in one gallery application, with a title bar, a menu and icons."""
    window = Image.new("RGB", (SIDE, SIDE), (245, 245, 247))
    canvas = ImageDraw.Draw(window)
    canvas.rectangle((0, 0, SIDE, 40), draw_color(rng))
    canvas.rounded_rectangle((70, 20, 230, 35), 6, "white")
    canvas.text((78, 21), "photos.example/albums", "gray", load_font())
    canvas.rectangle((0, 41, 72, SIDE), (40, 44, 52))
    for index, item in enumerate(_MENU_ITEMS):
        canvas.circle((21, 62 + 24 * index), 4, draw_color(rng))
        canvas.text((29, 56 + 24 * index), item, "white", load_font())
        canvas.rounded_rectangle((84 + 22 * index, 214, 101 + 22 * index, 231), 4, draw_color(rng))
    for image in iterate_images(dataset, rng):
        screenshot = window.copy()
        screenshot.paste(image.resize((150, 136)), (84, 52))
        caption = f"IMG_{rng.integers(10_000):04}.jpg"
        ImageDraw.Draw(screenshot).text((84, 194), caption, "black", load_font())
        yield screenshot


def render_trading_cards(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Scan cards of one series. The hue of their holographic foil changes with the tilt."""
    foil_phase = (
        1.5 * draw_smooth_noise(rng, 20) + np.linspace(0, 9, SIDE, dtype=np.float32)[:, None]
    )
    for image in iterate_images(dataset, rng, "objects"):
        card = to_image(175 + 65 * np.cos(foil_phase + _RGB_PHASES + rng.normal(0, 0.3)))
        canvas = ImageDraw.Draw(card)
        canvas.rectangle((57, 47, 198, 168), (200, 170, 60))
        card.paste(image.resize((136, 116)), (60, 50))
        canvas.rounded_rectangle((57, 180, 198, 214), 5, (245, 238, 215), "black")
        attack, defense = rng.integers(10, 100, 2)
        canvas.text((72, 188), f"ATK {attack}   DEF {defense}", "black", load_font(14))
        yield card


def render_microscope_fields(dataset: Dataset, rng: np.random.Generator) -> Iterator[Output]:
    """Yield fields of a stained blood smear, seen through a circular eyepiece aperture."""
    radius = compute_radius(*rng.normal(0, 0.03, 2).tolist())
    illumination = (40 * (rng.uniform(0.7, 0.9) - radius)).clip(0, 1) * (1 - 0.3 * radius**2)
    while True:
        smear = Image.new("RGB", (SIDE, SIDE), (240, 228, 228))
        canvas = ImageDraw.Draw(smear)
        red_cells = rng.uniform((0, 0, 6), (SIDE, SIDE, 9), (int(rng.integers(60, 160)), 3))
        for x, y, cell_radius in red_cells.tolist():
            canvas.circle((x, y), cell_radius, (232, 190, 195), (212, 135, 150), 4)
        for center in rng.uniform(0, SIDE, (int(rng.integers(4)), 2)):
            canvas.circle(center.tolist(), 14, (205, 175, 215))
            for lobe in center + rng.uniform(-6, 6, (3, 2)):
                canvas.circle(lobe.tolist(), 5, (95, 45, 140))
        field = resize_square(smear.filter(ImageFilter.SMOOTH_MORE))
        yield 6 + illumination * field + 2 * draw_noise(rng, channel_count=1)
