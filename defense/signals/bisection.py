"""Queries on one line, each step half as long as the last.

Catches the binary search of HopSkipJump and other boundary attacks. The closest honest traffic is
a cross-fade that eases out, which leads to a photo and not to noise, and a sweep in random order,
which does not halve its step again and again.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from defense.features.statistics import (
    compute_color_isotropy,
    cosine_similarity,
    remove_patch_means,
    rms,
)
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood, decode_fixed_point


@dataclass(frozen=True)
class Bisection:
    name: ClassVar[str] = "bisection"
    figure_names: ClassVar[tuple[str, ...]] = ("steps", "step")
    message_template: ClassVar[str] = (
        "it continues a binary search towards noise: {steps:.0f} steps along one line, each half "
        "the one before, down to {step:.2g} levels"
    )

    weight: float = 1.5
    steps: int = 4
    tolerance: float = 0.12
    alignment: float = 0.85

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if len(neighborhood.history) < self.steps:
            return None
        # Other images may have been sent in between: follow the line's own latest points.
        here, earlier = neighborhood.query.embeddings["global"], neighborhood.history["global"]
        line = earlier[neighborhood.indexes[0]] - here
        least = neighborhood.global_distances * (
            self.alignment * neighborhood.global_distances[neighborhood.indexes[0]]
        )
        positions = (np.abs(earlier @ line - here @ line) > least).nonzero()[0][-self.steps :]
        if len(positions) < self.steps:
            return None
        records = neighborhood.history.get_records(positions)
        steps = np.diff(
            [*decode_fixed_point(records["thumbnail"]), neighborhood.query.thumbnail], axis=0
        )
        turns = []
        for before, after in pairwise(steps):
            turns.append(cosine_similarity(before, after))
            ratio = rms(after) / max(rms(before), 1e-9)
            if abs(turns[-1]) < self.alignment or abs(2 * ratio - 1) > self.tolerance:
                return None
        noise = remove_patch_means(neighborhood.query.cells - records["cells"][0])
        # Without a turn it must be plain noise, and louder than rounding, which is colourful too.
        colour, turned = compute_color_isotropy(noise), min(turns) < 0
        if colour < 0.15 or not (turned or (colour > 0.6 and rms(noise) > 3)):
            return None
        return self.steps, rms(steps[-1])
