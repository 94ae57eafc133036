"""Every value moves up or down by the same amount.

Catches steps along the sign of a gradient, as in Jacobian-based training of a substitute. The
closest honest traffic is a change of brightness or tint, which moves a whole channel one way,
and a copy under uniform noise, which also moves values by little.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defense.features.statistics import (
    compute_color_isotropy,
    compute_dc_fraction,
    compute_quantile,
    kurtosis,
    rms,
)
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood
from defense.similarity.residuals import is_geometric_or_filter_change


@dataclass(frozen=True)
class SignStep:
    name: ClassVar[str] = "sign_step"
    figure_names: ClassVar[tuple[str, ...]] = ("step", "share")
    message_template: ClassVar[str] = (
        "its values lie about {step:.3g} levels above or below an earlier query's, with mixed "
        "signs, and {share:.0%} of them exactly so"
    )

    weight: float = 1.6
    least: float = 1.9
    most: float = 56.0
    share: float = 0.65
    peakedness: float = 1.68
    """The kurtosis is 1 for two values, and 1.8 for uniform noise."""

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if not len(neighborhood):
            return None
        change = neighborhood.point_changes[neighborhood.rows_by_distance[0]]
        sizes = np.abs(change)
        step = compute_quantile(sizes)
        if not self.least < step < self.most:
            return None
        share = np.count_nonzero(np.abs(sizes - step) < 0.06 * step + 0.3) / sizes.size
        if share < self.share and not self._is_resampled(neighborhood):
            return None
        return (
            None
            if compute_dc_fraction(change) > 0.5 or compute_color_isotropy(change) < 0.3
            else (step, share)
        )

    def _is_resampled(self, neighborhood: Neighborhood) -> bool:
        """Resizing blurs the two values, but leaves them further apart than any noise's."""
        change, cells = (
            neighborhood.point_changes[neighborhood.rows_by_distance[0]],
            neighborhood.cell_changes[neighborhood.rows_by_distance[0]],
        )
        return (
            kurtosis(change) < self.peakedness
            and 0.55 < rms(cells) / rms(change) < 0.85  # Dithering is finer, and paint coarser.
            and compute_dc_fraction(change) < 0.3
            and compute_color_isotropy(change) > 0.55
            and not is_geometric_or_filter_change(neighborhood, neighborhood.rows_by_distance[0])
        )
