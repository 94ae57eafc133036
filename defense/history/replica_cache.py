"""Caches log replicas, and appends records with optimistic concurrency control."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from defense.history.log_replica import LogReplica, Records
from defense.history.store import Store


@dataclass(frozen=True)
class Retention:
    """Limits on the stored history and on its in-process replicas."""

    queries: int = 1000
    """The maximum number of queries stored per account."""
    seconds: float = 24 * 3600
    """The time to live of a stored query."""
    mirror_bytes: int = 1 << 30
    """The memory limit of this process's replicas. An evicted one is reloaded from the store."""


@dataclass
class _CacheEntry:
    replica: LogReplica
    lock: threading.Lock = field(default_factory=threading.Lock)
    nbytes: int = 0
    last_used: float = 0.0


class ReplicaCache:
    """An LRU cache of replicas of the logs that share one record dtype."""

    def __init__(
        self,
        store: Store,
        dtype: np.dtype[np.void],
        indexed_fields: Sequence[str],
        retention: Retention,
    ) -> None:
        self._store = store
        self._dtype = dtype
        self._indexed_fields = indexed_fields
        self._retention = retention
        self._entries: OrderedDict[str, _CacheEntry] = OrderedDict()
        self._total_bytes = 0
        self._lock = threading.Lock()

    @contextmanager
    def append(
        self,
        name: str,
        build_record: Callable[[LogReplica], Records | None],
        truncates_log: Callable[[Records], bool] = lambda _: False,
    ) -> Iterator[LogReplica]:
        """Append the record that `build_record` returns, and yield the locked, updated replica.

        Args:
            name: The log's name.
            build_record: Computes a record from the replica, or None to append nothing. It is
                called again whenever the replica was stale.
            truncates_log: Returns True for a record that replaces all earlier entries.

        Raises:
            HistoryUnavailableError: The store is unreachable.
        """
        entry = self._get_or_create_entry(name)
        with entry.lock:
            is_current = False
            while not is_current:
                entry.replica.advance_clock(self._store.read_clock())
                record = build_record(entry.replica)
                should_truncate = record is not None and truncates_log(record)
                result = self._store.append(
                    name,
                    entry.replica.state,
                    None if record is None else record.tobytes(),
                    1 if should_truncate else self._retention.queries,
                    self._retention.seconds,
                )
                entry.replica.apply_result(result, self._store.read_clock())
                is_current = result.is_current
            self._enforce_limits(name, entry)
            yield entry.replica

    def clear(self, name: str) -> None:
        """Delete the log from the store and evict its replica."""
        self._store.clear(name)
        with self._lock:
            self._evict_entry(name)

    def evict(self, predicate: Callable[[str], bool]) -> None:
        """Evict each replica whose log name satisfies `predicate`, without changing the store."""
        with self._lock:
            names = list(self._entries)
        for name in filter(predicate, names):
            with self._lock:
                self._evict_entry(name)

    def _get_or_create_entry(self, name: str) -> _CacheEntry:
        with self._lock:
            if name not in self._entries:
                self._entries[name] = _CacheEntry(LogReplica(self._dtype, self._indexed_fields))
            self._entries.move_to_end(name)
            self._entries[name].last_used = time.monotonic()
            return self._entries[name]

    def _enforce_limits(self, name: str, entry: _CacheEntry) -> None:
        """Record the replica's size, then evict replicas that are expired or over the limit."""
        with self._lock:
            if self._entries.get(name) is entry:
                self._total_bytes -= entry.nbytes
                entry.nbytes = entry.replica.nbytes
                self._total_bytes += entry.nbytes
            expiry_cutoff = entry.last_used - self._retention.seconds
            while len(self._entries) > 1:
                lru_name = next(iter(self._entries))
                is_within_limit = self._total_bytes <= self._retention.mirror_bytes
                if is_within_limit and self._entries[lru_name].last_used >= expiry_cutoff:
                    return
                self._evict_entry(lru_name)

    def _evict_entry(self, name: str) -> None:
        if entry := self._entries.pop(name, None):
            self._total_bytes -= entry.nbytes
