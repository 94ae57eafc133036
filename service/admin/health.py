"""Checks the stores and the upstream server, for /readyz and the dashboard."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from anyio import to_thread

from defense import HistoryUnavailableError
from defense.history.store import Store
from service.accounting.usage_meter import UsageMeter
from service.db.repositories import Repositories
from service.errors import UnavailableError
from service.inference.classifier import Classifier
from service.inference.upstream.engine import UpstreamEngine
from service.settings import Settings

_SQL_WRITE_INTERVAL_SECONDS = 1
"""Anyone may call /readyz, so a successful write to SQL counts for this long."""


@dataclass(frozen=True)
class StoreStatus:
    database_dialect: str
    database_milliseconds: float | None
    history_milliseconds: float | None
    """None if the store is unavailable."""


class HealthChecker:
    def __init__(
        self,
        repositories: Repositories,
        history_store: Store,
        usage_meter: UsageMeter,
        classifier: Classifier | None,
        settings: Settings,
    ) -> None:
        self.is_draining: Callable[[], bool] = lambda: False
        self._database = repositories.database
        self._modes = repositories.modes
        self._history_store = history_store
        self._usage_meter = usage_meter
        self._engine = classifier.engine if classifier else None
        self._settings = settings
        self._next_write_time = 0.0

    async def check_ready(self) -> None:
        """Raise the error that a query would get. A full or read-only store is not ready."""
        if self.is_draining():
            raise UnavailableError("draining", "This replica is stopping.")
        mode = await self._database.run_with_timeout(self._modes.get_current)
        if time.monotonic() >= self._next_write_time:
            await self._database.run_with_timeout(self._database.check_writable)
            self._next_write_time = time.monotonic() + _SQL_WRITE_INTERVAL_SECONDS
        # On a full disk, the probe's row may still fit where new rows do not.
        if self._usage_meter.is_failing:
            raise UnavailableError("database_unavailable", "The database does not accept writes.")
        if self._settings.requires_history(mode):
            await to_thread.run_sync(self._history_store.ping)
        if isinstance(self._engine, UpstreamEngine):
            await to_thread.run_sync(self._engine.check_readiness)

    def measure_stores(self) -> StoreStatus:
        return StoreStatus(
            self._database.engine.name,
            _measure_milliseconds(self._database.ping),
            _measure_milliseconds(self._history_store.ping),
        )


def _measure_milliseconds(ping: Callable[[], None]) -> float | None:
    start_time = time.perf_counter()
    try:
        ping()
    except HistoryUnavailableError:
        return None
    return round(1000 * (time.perf_counter() - start_time), 1)
