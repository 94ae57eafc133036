"""Runs periodic jobs, each on its own thread, so that a slow one delays no other."""

import logging
import threading
import time
from collections.abc import Callable

from defense import HistoryUnavailableError
from service.db.database import SQL_OUTAGES

logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_SECONDS = 5

Job = Callable[[], bool | None]
"""It returns True if it has more work, and is then run again without a delay."""


class Scheduler:
    def __init__(self) -> None:
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []

    def schedule(self, interval_seconds: float, job: Job, run_at_shutdown: bool = False) -> None:
        """Run `job` now and then periodically. Its errors are logged, and do not stop it."""

        def run_loop() -> None:
            while not self._closed.is_set():
                if not _run_and_log_errors(job):
                    self._closed.wait(interval_seconds)
            if run_at_shutdown:
                _run_and_log_errors(job)

        self._threads.append(threading.Thread(target=run_loop, name="scheduler", daemon=True))
        self._threads[-1].start()

    def close(self) -> None:
        """Stop all jobs. One that is blocked on an unresponsive store is abandoned."""
        self._closed.set()
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))


def _run_and_log_errors(job: Job) -> bool | None:
    try:
        return job()
    except (*SQL_OUTAGES, HistoryUnavailableError) as error:  # Requests and /readyz report these.
        logger.debug("A background job is waiting for a store: %s", error)
    except Exception:
        logger.exception("A background job failed.")
    return False
