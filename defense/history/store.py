"""The history store protocol. Stores hold opaque entries and contain no detection logic."""

from collections.abc import Container, Iterable
from typing import NamedTuple, Protocol


class HistoryUnavailableError(Exception):
    """The store is unreachable or rejects writes, so the query was not checked."""


class Entry(NamedTuple):
    sequence_number: int
    """Increments from a random start, so that a cleared log does not reuse numbers."""
    timestamp_us: int
    """The store's clock at the time of the append, in microseconds."""
    data: bytes


class LogState(NamedTuple):
    """Identifies a log's state by its last entry's header and its length."""

    sequence_number: int = 0
    timestamp_us: int = 0
    length: int = 0


class AppendResult(NamedTuple):
    """The outcome of `Store.append`, with the data needed to update a replica."""

    is_current: bool
    """Whether the expected state matched, in which case any data was appended."""
    new_entries: list[Entry]
    """The entries to add to the replica, oldest first."""
    length: int
    """The log's length. The replica retains this many of the latest entries."""
    timestamp_us: int


def is_account_log(log_name: str, accounts: Container[str]) -> bool:
    """Return whether the log belongs to one of `accounts`.

    An account's log is named `VERSION:EPOCH:ACCOUNT`, and each part may contain colons.
    """
    return any(
        log_name[index + 1 :] in accounts for index, char in enumerate(log_name) if char == ":"
    )


class Store(Protocol):
    """Named, bounded logs. Any method that accesses them may raise `HistoryUnavailableError`."""

    def append(
        self,
        log_name: str,
        expected: LogState,
        data: bytes | None,
        capacity: int,
        ttl_seconds: float,
    ) -> AppendResult:
        """Atomically drop expired entries, then append `data` if the log's state is `expected`.

        This compare-and-swap keeps replicas consistent: every entry is computed from exactly the
        entries before it.

        Args:
            log_name: The log to append to.
            expected: The state of the caller's replica.
            data: The entry's content, or None to only synchronize the replica.
            capacity: The maximum entry count. The oldest entries are dropped above it.
            ttl_seconds: The age at which an entry expires.
        """

    def clear(self, log_name: str) -> None:
        """Delete the log."""

    def remove_entries(self, log_name: str, prefix: bytes) -> None:
        """Remove entries whose data starts with `prefix`. Renumber the rest to force a reload."""

    def list_logs(self) -> Iterable[str]:
        """Return the names of all logs."""

    def read_clock(self) -> float:
        """Return seconds on a local clock that advances at the same rate as the store's."""

    def ping(self) -> None:
        """Raise HistoryUnavailableError unless the store accepts writes."""
