"""One pixel or one wave, in one channel at a time.

Catches SimBA and other coordinate searches. The closest honest traffic is coloured text appearing
on a screen, which stays in one place, and a sweep over one channel's gain, which moves it one way.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defense.features.pixels import Floats
from defense.features.statistics import (
    compute_dc_fraction,
    compute_quantile,
    kurtosis,
    rms,
    row_rms,
)
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood


@dataclass(frozen=True)
class CoordinateStep:
    name: ClassVar[str] = "coordinate_step"
    figure_names: ClassVar[tuple[str, ...]] = ("blocks", "change")
    message_template: ClassVar[str] = (
        "it differs from an earlier query in one colour channel only, by a spot or a wave that "
        "moves {blocks:.0f} of 256 blocks by up to {change:.2g} levels"
    )

    weight: float = 1.1
    purity: float = 0.1
    """The other channels' change, as a share of this one's."""
    spot: float = 1.5
    """A whole pixel from black to white moves its block by 1.3 levels."""
    most: float = 16.0

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if len(neighborhood) < 3 or not 0 < neighborhood.nearest_distance < self.most:
            return None
        channels = row_rms(neighborhood.nearest_change.reshape(-1, 3).T)
        channel = int(channels.argmax())
        impurity = compute_quantile(channels) / channels[channel]
        if impurity > self.purity and not (
            impurity < 0.35 and self._is_wave(neighborhood.nearest_change, channel)
        ):
            return None
        reach = 30 * neighborhood.nearest_distance
        rows = [
            row
            for row in neighborhood.rows_by_distance[1:5]
            if neighborhood.thumbnail_distances[row] < reach
        ]
        others = np.abs(neighborhood.thumbnail_changes[rows] - neighborhood.nearest_change)
        if not np.delete(others, channel, 3).any():
            return None
        sizes = np.abs(neighborhood.nearest_change[..., channel])
        blocks = int(np.count_nonzero(sizes))
        if blocks <= 4:
            spots = np.argwhere(others.sum((0, 3)) + sizes)
            if sizes.sum() > self.spot or np.ptp(spots, 0).min() < 4:
                return None
        elif blocks < 128 or compute_dc_fraction(neighborhood.nearest_change) > 0.3:
            return None
        return blocks, float(sizes.max())

    def _is_wave(self, step: Floats, channel: int) -> bool:
        """Whether it is one wave down and across, and the other channels hold only JPEG's noise."""
        down, strengths, across = np.linalg.svd(step[..., channel])
        down, across = down[:, 0], across[0]
        waving = max(abs(down.mean()) / rms(down), abs(across.mean()) / rms(across)) < 0.5
        even = max(kurtosis(down), kurtosis(across)) < 4
        leaks = np.abs(np.einsum("i,ijc,j->c", down, step, across))
        alone = strengths[0] > 0.9 * np.linalg.norm(strengths)
        return bool(
            waving and even and alone and compute_quantile(leaks) < self.purity * strengths[0]
        )
