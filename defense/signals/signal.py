"""The protocols that signals implement."""

from collections.abc import Sequence
from typing import ClassVar, Protocol, runtime_checkable

from defense.features.query_features import QueryFeatures
from defense.similarity.neighborhood import Neighborhood

MAX_FIGURES = 3
Figures = Sequence[float]
"""A signal's measurements, at most `MAX_FIGURES`, in the order of its `figure_names`."""


class Signal(Protocol):
    """A stateless test of one query, implemented as a frozen dataclass of thresholds."""

    name: ClassVar[str]
    figure_names: ClassVar[tuple[str, ...]]
    """The names of the values that `detect` returns."""
    message_template: ClassVar[str]
    """A `str.format` template over `figure_names` that describes a detection to an operator."""

    @property
    def weight(self) -> float:
        """The amount that one detection adds to the account's evidence score."""

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        """Return the measurements if the signal triggers on the query, otherwise None."""


@runtime_checkable
class SingleQuerySignal(Signal, Protocol):
    """A signal visible in the query's own pixels, which other accounts cannot induce."""

    def is_present_in(self, query: QueryFeatures) -> bool:
        """Return whether `query` shows the signal's pattern, regardless of any history."""
