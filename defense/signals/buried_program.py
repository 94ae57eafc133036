"""A frame of noise that comes to light when fresh noise on top of it is averaged away.

Catches a noise-like program beneath noise of any strength, as OARS sends it. The closest honest
traffic is noisy copies of a photo in a confetti border, whose average has shapes, and a night
camera, whose fixed pattern lies on the centre too.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defense.features.noise import OPPONENT_BASIS, NoiseThresholds
from defense.features.sampling import BORDER, CENTER
from defense.features.statistics import compute_quantile, cosine_similarity, remove_patch_means, rms
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood


@dataclass(frozen=True)
class BuriedProgram:
    name: ClassVar[str] = "buried_program"
    figure_names: ClassVar[tuple[str, ...]] = ("queries", "loudness", "cover")
    message_template: ClassVar[str] = (
        "it is one of {queries:.0f} queries that share a frame of random noise, {loudness:.0f} "
        "levels strong, beneath {cover:.0f} levels of fresh noise"
    )

    weight: float = 1.1
    static: NoiseThresholds = NoiseThresholds(
        min_color_rms=8, max_cell_autocorrelation=0.22, max_kurtosis=3.5
    )
    cover: float = 4.0
    """The least colour noise in the centre. Under less, other signals see the program."""
    queries: int = 6
    window: int = 24
    contrast: float = 1.8
    """How many times more colour noise the average has in the frame than in the centre."""

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        query = neighborhood.query
        if (
            len(neighborhood.history) < self.queries
            or compute_quantile(query.chroma_rms[CENTER]) < self.cover
        ):
            return None
        if compute_quantile(query.chroma_rms[BORDER], 0.2) < self.static.min_color_rms:
            return None
        lengths = neighborhood.frame_distances
        positions = (lengths < 1.6 * np.sort(lengths)[self.queries // 2]).nonzero()[0]
        if len(positions) < self.queries:
            return None
        cells = neighborhood.history.get_records(positions[-self.window :])["cells"]
        shared = remove_patch_means(cells.mean(0, dtype=np.float32))
        green, rim = shared @ OPPONENT_BASIS[:, 2], query.detail[BORDER]
        if rms(green[BORDER]) < self.contrast * rms(green[CENTER]):
            return None
        if cosine_similarity(rim, shared[BORDER]) * rms(rim) < 0.7 * rms(shared[BORDER]):
            return None
        found = self.static.measure_noise(query.patches[BORDER], shared[BORDER])
        if found is None or not found.is_colored:
            return None
        return len(cells) + 1, found.detail_rms, rms(rim - shared[BORDER])
