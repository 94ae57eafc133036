"""An unchanged picture in a frame that gains a fresh, evenly spread residual.

Catches probes of any program, grey or smooth, also through JPEG, changes of brightness and faint
noise on top. The closest honest traffic is a sweep over a vignette, whose changes repeat one
direction, and a noisy camera with a privacy mask, whose still centre has no detail.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defense.features.sampling import BORDER, CENTER, INNER_BAND
from defense.features.statistics import compute_quantile, rms, row_rms
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood
from defense.similarity.residuals import FrameResidual, Residuals, ResidualThresholds


@dataclass(frozen=True)
class FrameProbe:
    name: ClassVar[str] = "frame_probe"
    figure_names: ClassVar[tuple[str, ...]] = ("frame_change", "centre_change")
    message_template: ClassVar[str] = (
        "the frame differs from an earlier query's by a random {frame_change:.3g} levels all "
        "around, while the centre differs by {centre_change:.3g}"
    )

    weight: float = 1.1
    contrast: float = 2.5
    """How many times more the frame changes than the centre."""
    most: float = 45.0
    faint: float = 3.0
    """A blocky change below this many levels may be JPEG's rounding."""
    still: ResidualThresholds = ResidualThresholds(
        min_uniformity=0.15,
        max_kurtosis=5,
        max_content_dependence=0.28,
        min_unexplained_fraction=0.6,
    )
    white: ResidualThresholds = ResidualThresholds(
        min_uniformity=0.3,
        max_kurtosis=4,
        max_content_dependence=0.25,
        min_unexplained_fraction=0.65,
    )
    disguised: ResidualThresholds = ResidualThresholds(
        min_uniformity=0.5,
        max_kurtosis=3.7,
        max_content_dependence=0.2,
        min_unexplained_fraction=0.6,
    )
    """When the centre changes too, the query may be a re-encode."""

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if not len(neighborhood):
            return None
        margin = (
            np.count_nonzero(
                neighborhood.point_changes[neighborhood.rows_by_distance[0], BORDER].any(1)
            )
            < 16
        )
        zone = INNER_BAND if margin else BORDER
        if not self._may_differ(neighborhood, zone):
            return None
        residuals = Residuals(neighborhood, zone, reference_region=CENTER)
        frames, centres = residuals.frame_rms, residuals.center_rms
        rows = ((frames > self.contrast * centres + 0.01) & (frames < self.most)).nonzero()[0]
        if not len(rows):
            return None
        frame = FrameResidual(neighborhood, residuals, int(rows[frames[rows].argmin()]))
        centre = centres[frame.row]
        textured = centre < 0.75 * compute_quantile(np.abs(neighborhood.query.high_pass[CENTER, 0]))
        if neighborhood.thumbnail_changes[frame.row, 7:9, 7:9].any():
            visible = (
                frame.change_rms > self.faint > centre
                and frame.white_noise_rms > 1
                and not neighborhood.query.has_glare
            )
            found = textured and visible and not margin and self._is_usual(residuals)
            found = found and self.disguised.accepts(frame)
        elif frame.change_rms < self.faint or margin:
            found = textured and self.white.accepts(frame)
            found = found and (frame.low_pass_ratio < 0.7 or frame.has_probe_geometry)
        else:
            # Two borders differ by about as much as they vary. A probe is small beside its frame.
            kept = frame.change_rms < max(20, 0.5 * rms(neighborhood.query.border_steps))
            found = (textured or frame.low_pass_ratio > 0.9) and kept and self.still.accepts(frame)
        return (frame.change_rms, centre) if found else None

    def _is_usual(self, residuals: Residuals) -> bool:
        """Whether most copies of the picture show the contrast.

        A camera is noisier at its rim, and among many copies chance gives one a quiet centre.
        """
        frames, centres = residuals.frame_rms, residuals.center_rms
        copies = (centres < frames) & (frames < self.most)
        return self.contrast * compute_quantile(centres[copies] / frames[copies]) < 1

    def _may_differ(self, neighborhood: Neighborhood, zone: slice) -> bool:
        """A quick test that spares other pictures, and cameras, the slow one.

        A camera's noise is no louder in the frame.
        """
        centres = row_rms(neighborhood.detail_distances[:, CENTER])
        same = centres < 0.7 * rms(neighborhood.query.detail_rms[CENTER]) + self.faint / 2
        if not same.any():
            return False
        powers = np.sort(neighborhood.cell_squared_errors[:, zone])
        outer = powers[:, powers.shape[1] * 2 // 3] / neighborhood.query.cells[0].size
        return bool((same & (outer >= (0.6 * self.contrast * centres) ** 2)).any())
