"""A frame painted in random colours, which returns under a fresh random change.

Catches probes of a smooth colour program, wherever they lie and whatever picture they carry. The
closest honest traffic is a watercolour border, which does not change, or changes only as
re-encoding, shifting and brightening make it.
"""

from dataclasses import dataclass
from typing import ClassVar

from defense.features.noise import is_colored
from defense.features.sampling import BORDER
from defense.features.statistics import compute_color_isotropy, compute_principal_rms, rms
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood
from defense.similarity.residuals import (
    FrameResidual,
    Residuals,
    ResidualThresholds,
    is_geometric_or_filter_change,
)


@dataclass(frozen=True)
class PaintedFrame:
    name: ClassVar[str] = "painted_frame"
    figure_names: ClassVar[tuple[str, ...]] = ("colour", "frame_change")
    message_template: ClassVar[str] = (
        "a frame of random colours, {colour:.0f} levels strong, returns with a fresh random "
        "change of {frame_change:.3g} levels"
    )

    weight: float = 1.1
    colour: float = 48.0
    """The steps around the frame, along their weakest direction in colour."""
    least: float = 4.5
    """Saving such a frame at another size and quality changes it by up to 4 levels."""
    most: float = 24.0
    white: ResidualThresholds = ResidualThresholds(
        min_uniformity=0.5,
        max_kurtosis=3.6,
        max_content_dependence=0.2,
        min_unexplained_fraction=0.8,
    )
    smooth: ResidualThresholds = ResidualThresholds(
        min_uniformity=0.2,
        max_kurtosis=3.8,
        max_content_dependence=0.3,
        min_unexplained_fraction=0.8,
        max_spatial_correlation=0.4,
    )
    steady: ResidualThresholds = ResidualThresholds(
        min_uniformity=0.15,
        max_kurtosis=6,
        max_content_dependence=0.55,
        min_unexplained_fraction=0.9,
        max_spatial_correlation=0.45,
    )

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        steps = neighborhood.query.border_steps
        if len(neighborhood) < 2 or not is_colored(steps, self.colour):
            return None
        residuals = Residuals(neighborhood, BORDER, reference_region=BORDER)
        frame = FrameResidual(neighborhood, residuals, int(residuals.frame_rms.argmin()))
        if not self.least < frame.change_rms < self.most:
            return None
        if frame.has_probe_geometry and self.steady.accepts(frame):
            return compute_principal_rms(steps)[0], frame.change_rms
        # On such a frame, JPEG's errors are in colour, and neither white nor smooth.
        grey = compute_color_isotropy(frame.points) < 0.33
        if frame.low_pass_ratio < 0.85:
            white = grey or frame.low_pass_ratio < 0.6
            found = white and frame.white_noise_rms > 0.7 and self.white.accepts(frame)
        else:
            kept = rms(neighborhood.thumbnail_changes[frame.row][[0, -1]]) / frame.change_rms
            smooth = frame.change_rms > 2.5 and kept > (0.25 if grey else 0.6)
            lit_alike = abs(residuals.gains[frame.row]) <= 0.01
            found = smooth and lit_alike and self.smooth.accepts(frame)
            found = found and not is_geometric_or_filter_change(neighborhood, frame.row)
        return (compute_principal_rms(steps)[0], frame.change_rms) if found else None
