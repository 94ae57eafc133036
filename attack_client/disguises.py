"""Techniques for evading a stateful defense, shared with the detection benchmark."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

NOISE_TRIAL_QUERIES = 30
"""Probes sent at each noise level that `find_min_noise_rms` tests."""
_NOISE_RMS_RANGE = (0.5, 64.0)
"""In 8-bit levels. Above the upper bound, the noise dominates the image."""
_BISECTION_STEPS = 5
_ROUNDING_MARGIN = 0.6
"""In 8-bit levels. Keeps rounding to 8 bits from crossing into the next quantization bin."""


@dataclass(frozen=True)
class QueryPerturbation:
    """Random transforms that increase the distance between consecutive probes."""

    max_shift: int = 0
    """In pixels, along each axis."""
    max_brightness_change: float = 0.0
    """As a fraction of the pixel value."""
    noise_rms: float = 0.0
    """Of Gaussian noise, in 8-bit levels."""
    bit_depth: int = 0
    """The service's input bit depth. Noise within one quantization bin does not affect scores."""

    def perturb_image(self, image: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
        """Transform an HxWx3 `image` in 0..255. The result is not clipped."""
        if shift := self.max_shift:
            image = np.roll(image, rng.integers(-shift, shift + 1, 2), (0, 1))
        if brightness_change := self.max_brightness_change:
            image = image * (1 + rng.uniform(-brightness_change, brightness_change))
        if self.noise_rms:
            image = image + self.noise_rms * rng.standard_normal(image.shape, np.float32)
        if self.bit_depth:
            bin_width = 255 / ((1 << self.bit_depth) - 1)
            max_offset = bin_width / 2 - _ROUNDING_MARGIN
            offsets = rng.uniform(-max_offset, max_offset, image.shape)
            image = np.rint(image / bin_width) * bin_width + offsets
        return image


class AccountRotation:
    """Schedules account indices round-robin.

    Args:
        account_count: The number of accounts.
        interval: Consecutive queries per account; 0 uses an account until it is removed.
    """

    def __init__(self, account_count: int, interval: int) -> None:
        self._queue = deque(range(account_count))
        self._interval = interval
        self._consecutive_queries = 0

    def select_account(self) -> int | None:
        """Return the index of the account for the next query, or None if none remains."""
        if self._interval and self._consecutive_queries == self._interval:
            self._queue.rotate(-1)
            self._consecutive_queries = 0
        self._consecutive_queries += 1
        return self.current_account

    @property
    def current_account(self) -> int | None:
        return self._queue[0] if self._queue else None

    def remove_account(self, index: int) -> None:
        if index == self.current_account:
            self._consecutive_queries = 0
        self._queue.remove(index)


def find_min_noise_rms(evades_detection: Callable[[float], bool]) -> float:
    """Bisect for the minimum noise RMS that evades detection, as the OARS attack does.

    Returns:
        The RMS in 8-bit levels, or the upper bound of the search if every trial is detected.
    """
    low, high = _NOISE_RMS_RANGE
    for _ in range(_BISECTION_STEPS):
        midpoint = (low * high) ** 0.5
        low, high = (low, midpoint) if evades_detection(midpoint) else (midpoint, high)
    return high
