"""A measured proportion, with its sampling error."""

from dataclasses import dataclass
from math import hypot, inf, sqrt

import numpy as np

from attack_client.mapping import LabelArray

_Z_SCORE = 1.96
"""For a two-sided confidence level of 95%."""
_FLOAT_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Proportion:
    """An accuracy or a success rate."""

    value: float
    sample_count: float = inf
    """Infinite for a value without sampling error, such as chance."""

    @classmethod
    def from_balanced_accuracy(cls, accuracy: float, true_labels: LabelArray) -> Proportion:
        """Use the effective sample size, which the smallest classes dominate."""
        class_sizes = np.unique_counts(true_labels).counts
        return cls(accuracy, float(len(class_sizes) ** 2 / (1 / class_sizes).sum()))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval."""
        weight = _Z_SCORE**2 / self.sample_count
        center = (self.value + weight / 2) / (1 + weight)
        radius = sqrt(weight * self.value * (1 - self.value) + weight**2 / 4) / (1 + weight)
        return max(center - radius, 0), min(center + radius, 1)

    def exceeds(self, other: Proportion) -> bool:
        """Return whether Newcombe's 95% interval for `self - other` lies above zero."""
        error = hypot(self.value - self.interval[0], other.interval[1] - other.value)
        return self.value - other.value > error + _FLOAT_TOLERANCE
