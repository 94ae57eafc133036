"""A fresh, smooth field of random colour over the whole picture.

Catches low-frequency probes that leave no part unchanged. The closest honest traffic is colour
jitter, which is a function of the picture's own colours, blotchy sensor noise, which is finer,
and the noise of a tiny image, in which the picture is no sharper than the noise.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defense.features.statistics import (
    compute_color_isotropy,
    compute_dc_fraction,
    compute_unexplained_fraction,
    rms,
)
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood
from defense.similarity.residuals import is_geometric_or_filter_change


@dataclass(frozen=True)
class ColorField:
    name: ClassVar[str] = "colour_field"
    figure_names: ClassVar[tuple[str, ...]] = ("change", "colourfulness")
    message_template: ClassVar[str] = (
        "it is an earlier query under a smooth random field of {change:.3g} levels, in which the "
        "three channels vary {colourfulness:.0%} independently"
    )

    weight: float = 1.1
    least: float = 0.5
    most: float = 32.0
    coarseness: float = 0.47
    """The share of the change that survives averaging into the thumbnail."""
    colourfulness: float = 0.55

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if len(neighborhood) < 2 or not self.least < neighborhood.nearest_distance < self.most:
            return None
        row, step = neighborhood.rows_by_distance[0], neighborhood.nearest_change
        if neighborhood.change_kurtosis > 4 or compute_dc_fraction(step) > 0.4:
            return None
        coarseness = neighborhood.nearest_distance / max(rms(neighborhood.cell_changes[row]), 1e-9)
        if coarseness < self.coarseness or not neighborhood.query.has_fine_detail(coarseness):
            return None
        colour = compute_color_isotropy(step)
        if colour < self.colourfulness:
            return None
        if rms(step) < 2 and rms(neighborhood.detail_distances[row]) > 0.7 * rms(
            step
        ):  # JPEG's rounding.
            return None
        if is_geometric_or_filter_change(neighborhood, row):
            return None
        if (
            compute_unexplained_fraction(
                step, neighborhood.thumbnail_changes[neighborhood.rows_by_distance[1:]] - step
            )
            < 0.55
        ):
            return None
        channels = np.moveaxis(neighborhood.query.thumbnail, 2, 0)
        causes = np.concatenate([channels, np.ones_like(channels[:1])])
        if compute_unexplained_fraction(step[..., 1], causes) < 0.8:
            return None
        return rms(step), colour
