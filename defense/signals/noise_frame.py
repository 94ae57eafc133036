"""A frame of noise around a clean picture.

Catches a noise-like program from its first query, however it is shifted or redrawn. The closest
honest traffic is a confetti border, which has shapes, and a night camera, whose noise lies on a
scene and reaches the centre, unless a light is there.
"""

from dataclasses import dataclass
from typing import ClassVar

from defense.features.noise import NoiseThresholds
from defense.features.query_features import QueryFeatures
from defense.features.sampling import BORDER, CENTER
from defense.features.statistics import compute_quantile, mean, rms, row_rms
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood, cache_per_query


@dataclass(frozen=True)
class NoiseFrame:
    name: ClassVar[str] = "noise_frame"
    figure_names: ClassVar[tuple[str, ...]] = ("loudness", "likeness")
    message_template: ClassVar[str] = (
        "a clean picture sits in a frame of random noise, {loudness:.0f} levels strong, in which "
        "neighbouring spots correlate by only {likeness:.2f}"
    )

    weight: float = 1.1
    static: NoiseThresholds = NoiseThresholds(min_color_rms=8)
    louder_than_centre: float = 2.5
    evenness: float = 0.55
    scene: float = 0.6
    """How much the patches' means may vary, as a share of the noise."""
    overwhelming: float = 20.0
    night: float = 96.0
    """A light in the centre excuses no noise that is `overwhelming` in a frame brighter than this.

    A sensor is that noisy only in the dark, and white strokes would otherwise hide a program.
    """

    def is_present_in(self, query: QueryFeatures) -> bool:
        return self._measure(query) is not None

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        return self._measure(neighborhood.query)

    @cache_per_query
    def _measure(self, query: QueryFeatures) -> Figures | None:
        loudness = query.detail_rms[BORDER]
        usual = compute_quantile(loudness)
        if (
            usual < self.static.min_color_rms
            or compute_quantile(loudness, 0.2) < self.evenness * usual
        ):
            return None
        means = (query.cells[BORDER] - query.detail[BORDER])[:, 0, 0]
        if compute_quantile(row_rms(means - means.mean(0))) > self.scene * usual:
            return None
        if usual < self.louder_than_centre * rms(query.high_pass_rms[CENTER]) / 2:
            return None
        found = self.static.measure_noise(query.patches[BORDER], query.detail[BORDER])
        if found is None:
            return None
        if query.has_glare and (
            found.weakest_color_rms < self.overwhelming or mean(means) < self.night
        ):
            return None
        return found.detail_rms, found.autocorrelation
