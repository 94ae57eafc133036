"""Named sets of detector thresholds."""

from dataclasses import dataclass
from functools import cached_property

from defense.signals import SIGNALS
from defense.signals.color_wash import ColorWash
from defense.signals.mirrored_frames import MirroredFrames
from defense.signals.signal import Signal
from defense.similarity.near_duplicates import NearDuplicateMatcher


@dataclass(frozen=True)
class Profile:
    """The signals and thresholds of a detector.

    The field values, in order, are hashed into `Detector.version`.
    """

    name: str
    signals: tuple[Signal, ...] = SIGNALS
    near_duplicate_matcher: NearDuplicateMatcher = NearDuplicateMatcher()

    ban_threshold: float = 4.5
    """The evidence score at which an account is banned."""
    min_standalone_weight: float = 1.6
    """Signals with at least this weight always count in full."""
    isolated_weight: float = 0.2
    """Replaces a weight below `min_standalone_weight` if no neighbor added evidence.

    Probing triggers signals repeatedly on similar queries. An unusual re-encoding triggers one once
    per scene.
    """
    half_life_seconds: float = 3600.0
    """Evidence decays with time, not query count, so benign queries cannot dilute it."""

    near_duplicate_threshold: int = 8
    """The near-duplicate chain length at which an account becomes watched."""
    ban_near_duplicates: bool = False
    """Ban, instead of watch, at `near_duplicate_threshold`."""
    watch_seconds: float = 600.0
    watch_queries: int = 100
    """A watch expires this many queries, or `watch_seconds`, after the last dense query."""

    new_account_queries: int = 24
    """The number of an account's first queries that are compared across new accounts."""
    cross_account_chain_threshold: int = 16
    """The near-duplicate chain length across new accounts at which scores are rounded."""
    min_cross_account_matches: int = 4
    """The number of matches from other accounts required to refuse a query."""

    @cached_property
    def color_wash(self) -> ColorWash | None:
        """The profile's `ColorWash` signal, if it has one."""
        return self._find_signal(ColorWash)

    @cached_property
    def mirrored_frames(self) -> MirroredFrames | None:
        """The profile's `MirroredFrames` signal, if it has one."""
        return self._find_signal(MirroredFrames)

    def _find_signal[S](self, signal_type: type[S]) -> S | None:
        return next((signal for signal in self.signals if isinstance(signal, signal_type)), None)


BALANCED = Profile("balanced")
STRICT = Profile("strict", ban_near_duplicates=True)
PROFILES = {profile.name: profile for profile in (BALANCED, STRICT)}
