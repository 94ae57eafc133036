"""The same patch of noise beside different pictures.

Catches a noise-like program, in training or in use, wherever it lies in the image. The closest
honest traffic is a striped or confetti border, which is shared but has shapes, and a sensor's
fixed pattern, which lies on the picture as well.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from defense.features.noise import OPPONENT_BASIS, NoiseThresholds
from defense.features.pixels import Floats
from defense.features.query_features import QueryFeatures
from defense.features.statistics import compute_quantile, remove_patch_means, rms
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood, cache_per_query


@dataclass(frozen=True)
class SharedProgram:
    name: ClassVar[str] = "shared_program"
    figure_names: ClassVar[tuple[str, ...]] = ("patches", "loudness")
    message_template: ClassVar[str] = (
        "{patches:.0f} sampled patches hold the same random noise, {loudness:.0f} levels strong, "
        "as in an earlier query with another picture"
    )

    weight: float = 1.1
    static: NoiseThresholds = NoiseThresholds(min_color_rms=4)
    patches: int = 8
    match: float = 0.7
    """The largest change of a shared patch, as a share of its loudness."""
    faint: float = 14.0
    """Beside fainter noise, the picture must change by more than denoising would change it."""
    clean: float = 0.4
    """The picture's colour noise, as a share of the program's."""
    overwhelming: float = 20.0
    """No sensor's pattern is this loud, so noise on the picture does not excuse it."""

    def is_present_in(self, query: QueryFeatures) -> bool:
        return self._program(query, self._loud(query)) is not None

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        loud = self._loud(neighborhood.query)
        if not len(neighborhood) or np.count_nonzero(loud) < self.patches:
            return None
        same = neighborhood.detail_distances < self.match * neighborhood.query.detail_rms
        other = neighborhood.detail_distances > 0.9 * neighborhood.query.detail_rms
        if compute_quantile(neighborhood.query.detail_rms[loud]) < self.faint:
            other &= (
                neighborhood.cell_squared_errors
                > neighborhood.query.cells[0].size * (self.faint / 2) ** 2
            )
        shared = (same & loud).sum(1) * (other.sum(1) >= 4)
        if shared.max() < self.patches:
            return None
        row = int(shared.argmax())
        return self._program(neighborhood.query, same[row] & loud, neighborhood.cell_changes[row])

    @cache_per_query
    def _loud(self, query: QueryFeatures) -> NDArray[np.bool_]:
        """Noise, unlike an edge, is about as rough from pixel to pixel as it is loud."""
        grey = query.high_pass_rms[:, 0]
        coloured = query.chroma_rms > np.maximum(0.2 * query.detail_rms, self.static.min_color_rms)
        rough = (query.detail_rms > 0.7 * self.static.min_gray_rms) & (
            grey > 0.7 * query.detail_rms
        )
        return np.asarray(coloured | rough)

    def _may_be_static(self, query: QueryFeatures, chosen: NDArray[np.bool_]) -> bool:
        """A quick test that spares most photos the slow one."""
        loudness = rms(query.detail_rms[chosen])
        return loudness > self.static.min_gray_rms or rms(query.chroma_rms[chosen]) > 0.4 * loudness

    def _program(
        self, query: QueryFeatures, chosen: NDArray[np.bool_], change: Floats | None = None
    ) -> Figures | None:
        count = int(np.count_nonzero(chosen))
        if count < self.patches or not self._may_be_static(query, chosen):
            return None
        # Leave out the patches that straddle the program's edge.
        edginess = query.detail_rms / (query.high_pass_rms[:, 0] + 1e-3)
        chosen = chosen & (edginess <= 1.3 * compute_quantile(edginess[chosen]))
        found = self.static.measure_noise(query.patches[chosen], query.detail[chosen])
        if found is None:
            return None
        # On a wall at night the stones are shared, and the colour noise is fresh.
        fresh = (
            0 if change is None else rms(remove_patch_means(change[chosen]) @ OPPONENT_BASIS[:, 2])
        )
        if found.is_colored and fresh > 0.9 * rms(query.chroma_rms[chosen]):
            return None
        if found.weakest_color_rms > self.overwhelming:
            return count, found.detail_rms
        strength = query.chroma_rms if found.is_colored else query.detail_rms
        if compute_quantile(strength, 0.06) > self.clean * compute_quantile(strength[chosen]):
            return None
        return count, found.detail_rms
