"""The threads that do all work on images, shared fairly among accounts."""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any


class FairExecutor:
    """Schedules jobs round-robin across accounts, FIFO within an account.

    One account runs at most `threads` jobs at once. The `spare_threads` serve other accounts while
    its jobs are slow.
    """

    def __init__(self, threads: int, spare_threads: int = 0) -> None:
        self._pool = ThreadPoolExecutor(threads + spare_threads, "worker")
        self._max_jobs_per_account = threads
        self._lock = threading.Lock()
        self._queues: dict[str, deque[tuple[Callable[[], Any], Future[Any]]]] = {}
        self._running = Counter[str]()
        self._skipped_count = 0
        """Dispatches that found only accounts at their limit. Each is repeated after a job ends."""
        self.pending_job_count = 0
        """Jobs that are running or waiting."""

    def submit[T](self, account: str, job: Callable[[], T]) -> asyncio.Future[T]:
        """Queue `job` for `account`. It runs with the caller's context variables."""
        future = Future[T]()
        future.set_running_or_notify_cancel()  # A later job may wait for this one.
        with self._lock:
            self.pending_job_count += 1
            self._queues.setdefault(account, deque()).append(
                (partial(copy_context().run, job), future)
            )
        self._pool.submit(self._dispatch)
        return asyncio.wrap_future(future)

    def close(self) -> None:
        """Wait for the running jobs, and discard the queued ones."""
        self._pool.shutdown(cancel_futures=True)

    def _dispatch(self) -> None:
        with self._lock:
            eligible = (a for a in self._queues if self._running[a] < self._max_jobs_per_account)
            if (account := next(eligible, None)) is None:
                self._skipped_count += 1
                return
            queue = self._queues.pop(account)
            job, future = queue.popleft()
            if queue:
                self._queues[account] = queue
            self._running[account] += 1
        try:
            try:
                result = job()
            finally:
                self._finish(account)
            future.set_result(result)
        except BaseException as error:
            future.set_exception(error)
        finally:
            del job, future  # An error's traceback holds this frame, and `future` holds the error.

    def _finish(self, account: str) -> None:
        with self._lock:
            self.pending_job_count -= 1
            self._running[account] -= 1
            if not self._running[account]:
                del self._running[account]
            if self._skipped_count:
                self._skipped_count -= 1
                with suppress(RuntimeError):  # The pool has been shut down.
                    self._pool.submit(self._dispatch)
