"""Counts this process's traffic for the dashboard, and flushes the counts to SQL."""

import secrets
import threading
import time
from collections import defaultdict
from dataclasses import replace

from service.db.traffic_stats import TrafficCounts, TrafficStatsRepository

_INTERVAL_SECONDS = 10


class TrafficStats:
    """Thread-safe."""

    def __init__(self, repository: TrafficStatsRepository) -> None:
        self._repository = repository
        self._process_id = secrets.token_hex(6)
        self._lock = threading.Lock()
        self._counts = defaultdict[int, TrafficCounts](TrafficCounts)
        self._dirty_intervals: set[int] = set()

    def count(
        self, queries: int = 0, refusals: int = 0, bans: int = 0, seconds: float | None = None
    ) -> None:
        """Add to the current interval. `seconds` is the latency of one completed request."""
        with self._lock:
            self._dirty_intervals.add(interval := _get_current_interval())
            counts = self._counts[interval]
            counts.queries += queries
            counts.refusals += refusals
            counts.bans += bans
            if seconds is not None:
                counts.requests += 1
                counts.total_seconds += seconds
                counts.max_seconds = max(counts.max_seconds, seconds)

    def flush(self) -> None:
        """Write the intervals that have changed, and drop the past ones from memory."""
        with self._lock:
            snapshot = {each: replace(self._counts[each]) for each in self._dirty_intervals}
        if not snapshot:
            return
        self._repository.save(self._process_id, snapshot)
        with self._lock:
            self._dirty_intervals -= {
                each for each in snapshot if snapshot[each] == self._counts[each]
            }
            for interval in self._counts.keys() - self._dirty_intervals - {_get_current_interval()}:
                del self._counts[interval]


def _get_current_interval() -> int:
    """Return the Unix time at which it started."""
    return int(time.time()) // _INTERVAL_SECONDS * _INTERVAL_SECONDS
