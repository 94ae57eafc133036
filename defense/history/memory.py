"""An in-process history store."""

import secrets
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import islice

from defense.history.store import AppendResult, Entry, LogState


class MemoryStore:
    """Stores history in this process, and implements `Store`.

    Args:
        max_bytes: The limit on entry data. Above it, the least recently written logs are evicted.
        clock: Returns the current time in seconds.
    """

    def __init__(self, max_bytes: int = 1 << 30, clock: Callable[[], float] = time.time) -> None:
        self._max_bytes = max_bytes
        self._clock = clock
        self._logs: OrderedDict[str, deque[Entry]] = OrderedDict()
        self._total_bytes = 0
        self._lock = threading.Lock()

    def append(
        self,
        log_name: str,
        expected: LogState,
        data: bytes | None,
        capacity: int,
        ttl_seconds: float,
    ) -> AppendResult:
        with self._lock:
            now_us = round(self._clock() * 1e6)
            cutoff_us = now_us - round(ttl_seconds * 1e6)
            entries = self._logs.get(log_name, deque())
            while entries and entries[0].timestamp_us < cutoff_us:
                self._total_bytes -= len(entries.popleft().data)
            state = LogState(*entries[-1][:2], len(entries)) if entries else LogState()
            if state != expected:
                return AppendResult(
                    False, _get_entries_after(expected, entries), len(entries), now_us
                )
            if data is None:
                return AppendResult(True, [], len(entries), now_us)

            entry = Entry(
                state.sequence_number + 1 if entries else secrets.randbits(48), now_us, data
            )
            entries.append(entry)
            self._total_bytes += len(data)
            while len(entries) > capacity:
                self._total_bytes -= len(entries.popleft().data)
            self._logs[log_name] = entries
            self._logs.move_to_end(log_name)
            self._evict_logs(cutoff_us)
            return AppendResult(True, [entry], len(entries), now_us)

    def clear(self, log_name: str) -> None:
        with self._lock:
            self._delete_log(log_name)

    def remove_entries(self, log_name: str, prefix: bytes) -> None:
        with self._lock:
            entries = self._logs.get(log_name, deque())
            retained = [entry for entry in entries if not entry.data.startswith(prefix)]
            if len(retained) < len(entries):
                self._delete_log(log_name)
                renumbered = enumerate(retained, secrets.randbits(48))
                self._logs[log_name] = deque(
                    entry._replace(sequence_number=number) for number, entry in renumbered
                )
                self._total_bytes += sum(len(entry.data) for entry in retained)

    def list_logs(self) -> list[str]:
        with self._lock:
            return list(self._logs)

    def read_clock(self) -> float:
        return self._clock()

    def ping(self) -> None:
        """Do nothing: an in-process store is always writable."""

    def _evict_logs(self, cutoff_us: int) -> None:
        while len(self._logs) > 1:
            log_name, entries = next(iter(self._logs.items()))
            if (
                entries
                and entries[-1].timestamp_us >= cutoff_us
                and self._total_bytes <= self._max_bytes
            ):
                return
            self._delete_log(log_name)

    def _delete_log(self, log_name: str) -> None:
        self._total_bytes -= sum(len(entry.data) for entry in self._logs.pop(log_name, ()))


def _get_entries_after(expected: LogState, entries: deque[Entry]) -> list[Entry]:
    """Return the entries after `expected`'s last entry, or all if that entry is not present."""
    index = expected.sequence_number - entries[0].sequence_number if entries else -1
    is_present = 0 <= index < len(entries) and entries[index].timestamp_us == expected.timestamp_us
    return list(islice(entries, index + 1 if is_present else 0, None))
