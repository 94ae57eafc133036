"""Counts each account's images for billing, and writes them to SQL in batches."""

import logging
import secrets
import threading
from collections import Counter
from dataclasses import dataclass, field

from service.db.usage import UsageCounts, UsageRepository
from service.schemas.clock import now

logger = logging.getLogger(__name__)


@dataclass
class _Batch:
    counts_by_key: UsageCounts
    writer_id: str = field(default_factory=lambda: secrets.token_hex(8))
    number: int = 1


class UsageMeter:
    def __init__(self, usage: UsageRepository) -> None:
        self._usage = usage
        self._count_lock, self._flush_lock = threading.Lock(), threading.Lock()
        self._current: UsageCounts = {}
        self._pending = _Batch({})
        self._rejected: list[_Batch] = []
        """Single rows of a batch that the database rejected. They are retried on their own."""
        self.is_failing = False
        """Whether the last flush left its batch unwritten."""

    def count(self, account_id: str, served: int = 0, refused: int = 0) -> None:
        if served or refused:
            with self._count_lock:
                counts = self._current.setdefault((account_id, now().date()), Counter())
                counts.update(served=int(served), refused=int(refused))

    def flush(self) -> None:
        """A batch whose write failed is kept, and goes first the next time."""
        with self._flush_lock:
            try:
                self._write_pending()
                with self._count_lock:
                    self._pending.counts_by_key, self._current = self._current, {}
                self._write_pending()
            except Exception:
                self.is_failing = True
                raise
            self.is_failing = False
            for batch in list(self._rejected):
                if self._write_batch(batch):
                    self._rejected.remove(batch)

    def get_unwritten_rows(self) -> list[dict[str, object]]:
        with self._count_lock:
            parts = [
                self._current,
                self._pending.counts_by_key,
                *(each.counts_by_key for each in self._rejected),
            ]
            return [
                {"account_id": account_id, "day": day.isoformat(), **counts}
                for counts_by_key in parts
                for (account_id, day), counts in counts_by_key.items()
            ]

    def _write_pending(self) -> None:
        if not (batch := self._pending).counts_by_key:
            return
        if not self._write_batch(batch):
            logger.error("The database rejected a usage batch. Its rows are retried one by one.")
            self._rejected += [_Batch({key: counts}) for key, counts in batch.counts_by_key.items()]
        self._pending = _Batch({}, batch.writer_id, batch.number + 1)

    def _write_batch(self, batch: _Batch) -> bool:
        return self._usage.add_batch(batch.writer_id, batch.number, batch.counts_by_key)
