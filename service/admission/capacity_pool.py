"""Capacity that requests share: request slots, decoder processes, and bytes of memory."""

import math
import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from service.errors import ApiError, TooLargeError, UnavailableError
from service.settings import MIB

_MAX_HELD_TO_FREE_RATIO = 4
MAX_ACCOUNT_FRACTION = _MAX_HELD_TO_FREE_RATIO / (_MAX_HELD_TO_FREE_RATIO + 1)
"""The fraction of a pool that one account may hold."""
_RESERVATION_TIMEOUT_SECONDS = 60


class CapacityPool:
    """A thread-safe count of a resource, of which no single account can take everything."""

    def __init__(self, size: int) -> None:
        self.max_per_account = math.floor(size * MAX_ACCOUNT_FRACTION)
        self.used = 0
        self._size = size
        self._held = Counter[str]()
        self._reserved = Counter[str]()
        """The part of `_held` that running steps release when they end."""
        self._changed = threading.Condition()

    def lease(self, account: str) -> Lease:
        return Lease(self, account)

    def acquire(self, account: str, amount: int) -> None:
        """Add `amount` to what `account` holds, or raise UnavailableError. It never waits."""
        with self._changed:
            free = self._size - self.used
            if amount > free or self._held[account] >= _MAX_HELD_TO_FREE_RATIO * free:
                raise create_overloaded_error()
            self.adjust(account, amount)

    def adjust(self, account: str, amount: int) -> None:
        """Change what `account` holds unconditionally. A negative `amount` releases."""
        with self._changed:
            self.used += amount
            self._held[account] += amount
            if not self._held[account]:
                del self._held[account]
            if amount < 0:
                self._changed.notify_all()

    @contextmanager
    def reserve(self, account: str, amount: int, min_amount: int) -> Iterator[int]:
        """Hold `amount` for one step of a worker thread, and yield the amount granted.

        It waits for other such steps to end, so a thread must not nest two reservations of one
        pool. It does not wait for leases, whose requests may themselves be waiting for a worker:
        if they leave less than `amount`, it grants that, or raises below `min_amount`.
        """

        def get_available(reserved_by_all: int = 0, reserved_by_account: int = 0) -> int:
            in_pool = self._size - self.used + reserved_by_all
            in_share = self.max_per_account - self._held[account] + reserved_by_account
            return min(amount, in_pool, in_share)

        def is_wait_over() -> bool:
            attainable = get_available(self._reserved.total(), self._reserved[account])
            return attainable < min_amount or get_available() == attainable

        with self._changed:
            self._changed.wait_for(is_wait_over, _RESERVATION_TIMEOUT_SECONDS)
            if (granted := get_available()) < min_amount:
                raise create_overloaded_error()
            self._reserved += Counter({account: granted})
            self.adjust(account, granted)
        try:
            yield granted
        finally:
            with self._changed:
                self._reserved -= Counter({account: granted})
                self.adjust(account, -granted)


class Lease:
    """What one request holds of a pool. Leaving the `with` block releases all of it."""

    def __init__(self, pool: CapacityPool, account: str) -> None:
        self.account = account
        self._pool = pool
        self._amount = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.adjust(self.account, -self._amount)
        self._amount = 0

    def acquire(self, amount: int) -> None:
        """Hold `amount` more until the request ends, or raise UnavailableError."""
        self._pool.acquire(self.account, amount)
        self._amount += amount

    @property
    def max_reservation(self) -> int:
        """The largest amount that a reservation can be granted."""
        return self._pool.max_per_account - self._amount

    @contextmanager
    def reserve_bytes(self, byte_count: int) -> Iterator[None]:
        """Hold memory for one step, as `Pool.reserve` does.

        Raises:
            TooLargeError: `byte_count` exceeds `max_reservation`.
            UnavailableError: Other requests hold the memory.
        """
        if byte_count > self.max_reservation:
            raise TooLargeError(
                "body_too_large",
                f"Parsing the body takes {byte_count // MIB} MB of memory, and the limit is "
                f"{max(self.max_reservation, 0) // MIB} MB. Send fewer images, or binary files.",
            )
        with self._pool.reserve(self.account, byte_count, byte_count):
            try:
                yield
            except ApiError as error:
                # The error outlives the reservation, and must not keep the step's buffers alive.
                traceback.clear_frames(error.__traceback__)
                error.__cause__ = error.__context__ = None
                raise

    def reserve_up_to(self, byte_count: int) -> AbstractContextManager[int]:
        """For a step that enforces the amount granted, which is at least half of `byte_count`."""
        return self._pool.reserve(self.account, byte_count, (byte_count + 1) // 2)

    def retain(self, byte_count: int) -> None:
        """Inside `reserve_bytes`, keep `byte_count` of the reservation until the request ends."""
        self._pool.adjust(self.account, byte_count)
        self._amount += byte_count


def create_overloaded_error() -> UnavailableError:
    return UnavailableError("overloaded", "The service is at capacity. Try again shortly.")
