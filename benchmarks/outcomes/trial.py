"""The unit of measurement: one kind of traffic, which is sent to each defense in turn."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.in_process_service import InProcessService
from benchmarks.outcomes.served_model import ServedModel

type Counts = Counter[str]
"""A trial's measurements under one defense. The counts of several trials can be added."""
type ServiceFactory = Callable[[], InProcessService]
"""Returns a new service, with no accounts and no history, behind the defense being measured."""
type Measurement = Callable[[ServiceFactory], Counts]


class Trial(Hashable, Protocol):
    """A frozen dataclass. Its `repr` is part of a cache key, and must not contain addresses."""

    def prepare_measurement(self, environment: Environment, model: ServedModel) -> Measurement:
        """Create the inputs that all defenses share, and return the function that sends them."""


type Job = Sequence[Trial]
"""Trials that send many identical images. They run in one process, and share memoized scores."""
