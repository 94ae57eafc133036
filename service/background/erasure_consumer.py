"""Applies the erasures of accounts to this server's history store and its replicas."""

from datetime import timedelta

from defense.erasure import erase_accounts
from defense.history.store import Store
from service.db.erasures import ErasureRepository
from service.enforcement.detector_registry import DetectorRegistry
from service.schemas.clock import now

_SECOND_PASS_DELAY = timedelta(minutes=5)
"""Requests that were admitted before an erasure may add history after it."""


class ErasureConsumer:
    """Applies each erasure twice: at once, and after a delay."""

    def __init__(
        self, erasures: ErasureRepository, store: Store, detectors: DetectorRegistry
    ) -> None:
        self._erasures = erasures
        self._store = store
        self._detectors = detectors
        self._applied: set[tuple[str, bool]] = set()
        """Each erasure's id, and whether its last pass was the second."""

    def apply_new_erasures(self) -> None:
        threshold = now() - _SECOND_PASS_DELAY
        due = {(row.id, row.created_at < threshold): row for row in self._erasures.list_all()}
        if new := [row for key, row in due.items() if key not in self._applied]:
            account_ids = {account_id for row in new for account_id in row.account_ids}
            erase_accounts(self._store, *account_ids)
            self._detectors.evict_replicas(account_ids)
            self._erasures.confirm([row.id for row in new])
        self._applied = set(due)
