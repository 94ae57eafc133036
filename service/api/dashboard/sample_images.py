"""Renders the queries that added evidence, with their amplified differences."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from defense.features.pixels import Floats
from defense.features.statistics import rms
from defense.similarity.neighborhood import decode_fixed_point as stored_levels
from service.admin.bans import SampleImages
from service.images.thumbnails import deserialize_array

_COARSE_RMS_FACTOR = 20
"""The stored difference has larger blocks, which average noise away, so its RMS is scaled up."""


@dataclass(frozen=True)
class RenderedSample:
    query_url: str
    difference_url: str | None = None
    """Both are data URLs."""
    gain: int = 1
    reference_number: int | None = None
    """The sample that was subtracted, counted from 1. None is a query that has no sample."""


def render_samples(samples: Sequence[SampleImages]) -> list[RenderedSample]:
    """Subtract from each the nearest other sample, or use its stored difference if smaller."""
    thumbnails = [stored_levels(deserialize_array(sample.thumbnail)) for sample in samples]
    rendered = []
    for sample, levels in zip(samples, thumbnails, strict=True):
        changes: dict[int | None, Floats] = {
            number: np.subtract(levels, other)
            for number, other in enumerate(thumbnails, 1)
            if other is not levels and other.shape == levels.shape
        }
        nearest = min(changes, key=lambda number: rms(changes[number]), default=None)
        if sample.change:
            changes[None] = deserialize_array(sample.change)
            if rms(changes[nearest]) >= _COARSE_RMS_FACTOR * rms(changes[None]) + 1:
                nearest = None
        if not changes:
            rendered.append(RenderedSample(_encode_data_url(levels)))
            continue
        change = changes[nearest]
        gain = int(float(f"{max(127 / max(np.abs(change).max(), 0.02), 1):.2g}"))
        difference_url = _encode_data_url(np.asarray(128 + gain * change))
        rendered.append(RenderedSample(_encode_data_url(levels), difference_url, gain, nearest))
    return rendered


def _encode_data_url(levels: Floats) -> str:
    image = Image.fromarray(np.rint(levels).clip(0, 255).astype(np.uint8))
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
