"""An in-process replica of one log, with a columnar layout for searching."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from defense.history.store import AppendResult, Entry, LogState

Records = NDArray[np.void]
"""An array of a detector's structured record type. A single record has shape ()."""


class LogReplica:
    """A log's entries, oldest first. `indexed_fields` are also kept as contiguous columns."""

    def __init__(self, dtype: np.dtype[np.void], indexed_fields: Sequence[str]) -> None:
        self._dtype = dtype
        self._entries: list[Entry] = []
        self._columns: dict[str, NDArray[Any]] = {
            name: np.empty(0, dtype)[name] for name in indexed_fields
        }
        self._columns["time"] = np.empty(0)
        self._row_bytes = 8 + sum(dtype[name].itemsize for name in indexed_fields)
        self._end = 0
        self.now = 0.0
        """The store's clock, in seconds."""
        self._clock_offset = 0.0

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Return the column of an indexed field, or of `time` in seconds."""
        return self._columns[name][self._end - len(self._entries) : self._end]

    def get_records(self, indexes: Iterable[int]) -> Records:
        """Return the full records at `indexes`."""
        return self._parse_entries(self._entries[index] for index in indexes)

    @property
    def state(self) -> LogState:
        """The log state that this replica reflects."""
        return LogState(*self._entries[-1][:2], len(self._entries)) if self._entries else LogState()

    @property
    def nbytes(self) -> int:
        return (
            len(self._columns["time"]) * self._row_bytes + len(self._entries) * self._dtype.itemsize
        )

    def compute_ages(self) -> NDArray[np.float64]:
        """Return each entry's age in seconds. A backward clock step counts as zero."""
        intervals = np.diff(self["time"], append=self.now).clip(min=0)
        return intervals[::-1].cumsum()[::-1]

    def advance_clock(self, clock_reading: float) -> None:
        """Advance `now` to `clock_reading`, a value from `Store.read_clock`."""
        self.now = clock_reading + self._clock_offset

    def apply_result(self, result: AppendResult, clock_reading: float) -> None:
        """Synchronize the entries and the clock with the `result` of `Store.append`."""
        self.now = result.timestamp_us / 1e6
        self._clock_offset = self.now - clock_reading
        del self._entries[: len(self._entries) + len(result.new_entries) - result.length]
        if not result.new_entries:
            return
        new_count = len(result.new_entries)
        if self._end + new_count > len(self._columns["time"]):
            self._reallocate_columns(result.length)
        records = self._parse_entries(result.new_entries)
        times = [entry.timestamp_us / 1e6 for entry in result.new_entries]
        for name, column in self._columns.items():
            column[self._end : self._end + new_count] = times if name == "time" else records[name]
        self._entries += result.new_entries
        self._end += new_count

    def _reallocate_columns(self, length: int) -> None:
        """Reallocate the columns with spare capacity, so that appends are amortized O(1)."""
        for name, column in self._columns.items():
            new_column = np.empty((length + length // 8 + 4, *column.shape[1:]), column.dtype)
            new_column[: len(self._entries)] = self[name]
            self._columns[name] = new_column
        self._end = len(self._entries)

    def _parse_entries(self, entries: Iterable[Entry]) -> Records:
        return np.frombuffer(b"".join([entry.data for entry in entries]), self._dtype)
