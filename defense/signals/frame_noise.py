"""A known frame under fresh colour noise that stops where the picture starts.

Catches probes that each carry a new picture. The closest honest traffic is a noisy camera with a
privacy mask, which is flat or blurred where a picture has detail.
"""

from dataclasses import dataclass
from typing import ClassVar

from defense.features.query_features import QueryFeatures
from defense.features.sampling import BORDER, CENTER, INTERIOR
from defense.features.statistics import (
    compute_color_isotropy,
    compute_quantile,
    kurtosis,
    rms,
    row_rms,
)
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood


@dataclass(frozen=True)
class FrameNoise:
    name: ClassVar[str] = "frame_noise"
    figure_names: ClassVar[tuple[str, ...]] = ("frame_change", "picture_noise")
    message_template: ClassVar[str] = (
        "an earlier query's frame returns under {frame_change:.3g} levels of fresh colour noise, "
        "while the picture inside has {picture_noise:.2g}"
    )

    weight: float = 1.1
    least: float = 0.9
    contrast: float = 2.2
    clean_share: float = 0.55
    most: float = 30.0
    detail: float = 0.5
    """The picture's roughness. Rounding a blur to eight bits leaves 0.3 to 0.4 levels."""

    def _is_noisy(self, query: QueryFeatures) -> bool:
        green = query.high_pass_rms[:, 2]
        noise = compute_quantile(green[BORDER], 0.2)
        return (
            noise > self.least
            and noise > self.contrast * compute_quantile(green[INTERIOR], self.clean_share)
            and compute_quantile(query.high_pass_rms[CENTER, 0], 0.3) > self.detail
            and compute_quantile(abs(query.high_pass[CENTER, 0]))
            > 0.1  # A mosaic is rough only at corners.
            and not query.has_glare
            and noise > 0.6 * compute_quantile(green[BORDER])
            and 2.5 < kurtosis(query.high_pass[BORDER, 2]) < 4
            and compute_color_isotropy(query.high_pass[BORDER].swapaxes(1, 2)) > 0.6
        )

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if not len(neighborhood) or not self._is_noisy(neighborhood.query):
            return None
        frames = row_rms(neighborhood.point_changes[:, BORDER].reshape(len(neighborhood), -1))
        row, noise = frames.argmin(), compute_quantile(neighborhood.query.high_pass_rms[BORDER, 2])
        change = neighborhood.point_changes[row, BORDER]
        if not noise < frames[row] < min(self.most, 4 * noise):
            return None
        if kurtosis(change) > 3.5 or compute_color_isotropy(change) < 0.7:
            return None
        # Dithering and rescaled patterns are finer than noise. Edits of paint are coarser.
        if not 0.4 < rms(neighborhood.cell_changes[row, BORDER]) / frames[row] < 0.86:
            return None
        return frames[row], compute_quantile(neighborhood.query.high_pass_rms[INTERIOR, 2])
