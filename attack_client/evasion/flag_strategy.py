"""How an attacker reacts to a flagged response: one that is refused or has `scores_rounded`."""

from collections.abc import Callable
from enum import StrEnum


class FlagStrategy(StrEnum):
    """Every strategy except `IGNORE` discards the scores of a flagged response."""

    IGNORE = "ignore"
    DISCARD = "discard"
    PAUSE = "pause"
    """Sleep before the next query."""
    SIT_OUT = "sit-out"
    """Send benign queries before the next query."""


class Backoff:
    """Waits after each flagged response, and doubles the delay while they are consecutive.

    Args:
        wait: Waits for a delay, in seconds or in benign queries.
        initial_delay: The delay after the first flagged response.
        max_total_delay: The sum of all delays never exceeds it.
    """

    def __init__(
        self, wait: Callable[[int], None], initial_delay: int, max_total_delay: int
    ) -> None:
        self._wait = wait
        self._initial_delay = self._next_delay = initial_delay
        self._remaining_delay = max_total_delay

    def record_response(self, is_flagged: bool) -> None:
        if not is_flagged:
            self._next_delay = self._initial_delay
        elif delay := min(self._next_delay, self._remaining_delay):
            self._remaining_delay -= delay
            self._next_delay = 2 * delay
            self._wait(delay)
