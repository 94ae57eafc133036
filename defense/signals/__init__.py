"""Signals test how a query differs from its neighbors. Each has one module and is listed here."""

from defense.signals.antithetic_pairs import AntitheticPairs
from defense.signals.bisection import Bisection
from defense.signals.buried_program import BuriedProgram
from defense.signals.color_field import ColorField
from defense.signals.color_wash import ColorWash
from defense.signals.coordinate_step import CoordinateStep
from defense.signals.frame_noise import FrameNoise
from defense.signals.frame_probe import FrameProbe
from defense.signals.gradient_step import GradientStep
from defense.signals.mirrored_frames import MirroredFrames
from defense.signals.noise_frame import NoiseFrame
from defense.signals.painted_frame import PaintedFrame
from defense.signals.shared_program import SharedProgram
from defense.signals.sign_step import SignStep
from defense.signals.signal import Signal
from defense.signals.square_step import SquareStep
from defense.signals.sub_level import SubLevel

SIGNALS: tuple[Signal, ...] = (
    GradientStep(),
    MirroredFrames(),
    SubLevel(),
    AntitheticPairs(),
    Bisection(),
    SignStep(),
    ColorWash(),
    NoiseFrame(),
    SharedProgram(),
    BuriedProgram(),
    FrameProbe(),
    FrameNoise(),
    PaintedFrame(),
    ColorField(),
    SquareStep(),
    CoordinateStep(),
)
"""Only the first signal that triggers on a query counts, so higher weights come first."""
