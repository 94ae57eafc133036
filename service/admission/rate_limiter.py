"""Applies rate limits, counted in Redis when replicas share one, together with quotas."""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import lru_cache
from typing import Any

import limits
from limits.storage import MemoryStorage, RedisStorage, Storage
from limits.strategies import FixedWindowRateLimiter, MovingWindowRateLimiter
from limits.strategies import RateLimiter as Strategy

from defense import HistoryUnavailableError, RedisStore
from defense.history.connection import Client
from defense.history.store import Store
from service.admission.quota import QuotaCharge, Quotas
from service.errors import RateLimitedError, TooLargeError
from service.schemas.account import Account
from service.schemas.rate_limit import UNLIMITED
from service.settings import Settings

_RATE_LIMITED = "rate_limited"


@lru_cache(maxsize=1024)
def _parse_limit(text: str) -> limits.RateLimitItem | None:
    return None if text == UNLIMITED else limits.parse(text)


class _SharedClientStorage(RedisStorage):
    """Reuses the history store's client, which has detected whether Redis is a cluster."""

    STORAGE_SCHEME = None  # type: ignore[assignment]

    def __init__(self, client: Client) -> None:
        self.client = client
        super().__init__("redis://", key_prefix="probewall:limits")

    def get_connection(self, readonly: bool = False) -> Any:
        return self.client


class RateLimiter:
    def __init__(self, settings: Settings, store: Store, quotas: Quotas) -> None:
        self._quotas = quotas
        self._settings = settings
        self._store = store
        self._memory_storage = MemoryStorage()
        self._redis_storage: _SharedClientStorage | None = None

    def has_limits(self, account: Account) -> bool:
        return any(self._get_limits(account))

    def check_limits(self, account: Account) -> None:
        """Raise RateLimitedError if the account may not send even one image. Nothing is counted."""
        quota, rate_limit = self._get_limits(account)
        if quota:
            self._quotas.check(account.billing_account_id, quota)
        if rate_limit:
            with self._suppress_outage_if_failing_open(account), self._open_storage() as storage:
                window = FixedWindowRateLimiter(storage)
                if not window.test(rate_limit, _RATE_LIMITED, account.billing_account_id):
                    raise _create_rate_error(window, rate_limit, account)

    def consume_limits(self, account: Account, image_count: int) -> QuotaCharge | None:
        """Count all of a request's images against both limits, or against neither and raise."""
        quota, rate_limit = self._get_limits(account)
        for limit in filter(None, (quota, rate_limit)):
            if image_count > limit.amount:
                raise TooLargeError("too_many_images", f"This account may send only {limit}.")
        with ExitStack() as rollback:
            if rate_limit:
                with (
                    self._suppress_outage_if_failing_open(account),
                    self._open_storage() as storage,
                ):
                    window = FixedWindowRateLimiter(storage)
                    fits = window.hit(
                        rate_limit, _RATE_LIMITED, account.billing_account_id, cost=image_count
                    )
                    # A hit counts even if it exceeds the limit.
                    rollback.callback(self._undo_hit, account, rate_limit, image_count)
                    if not fits:
                        raise _create_rate_error(window, rate_limit, account)
            charge = (
                self._quotas.consume(account.billing_account_id, quota, image_count)
                if quota
                else None
            )
            rollback.pop_all()
        return charge

    def consume_signup_limit(self, client_address: str) -> None:
        limit, code = (
            limits.RateLimitItemPerHour(self._settings.signups_per_hour),
            "too_many_signups",
        )
        with self._open_storage() as storage:
            window = MovingWindowRateLimiter(storage)
            if not window.hit(limit, code, client_address):
                message = f"This address has used its {limit.amount} sign-ups an hour."
                raise _create_limit_error(window, limit, code, client_address, message)

    def consume_end_user_limit(self, account: Account) -> None:
        limit = limits.RateLimitItemPerHour(self._settings.end_users_per_hour)
        with self._suppress_outage_if_failing_open(account), self._open_storage() as storage:
            window, code = FixedWindowRateLimiter(storage), "too_many_end_users"
            if not window.hit(limit, code, account.id):
                message = f"This account may name {limit.amount} new end users an hour."
                raise _create_limit_error(window, limit, code, account.id, message)

    def _get_limits(
        self, account: Account
    ) -> tuple[limits.RateLimitItem | None, limits.RateLimitItem | None]:
        """Return the quota and the rate limit."""
        return (
            _parse_limit(account.quota or self._settings.quota),
            _parse_limit(account.rate_limit or self._settings.rate_limit),
        )

    def _undo_hit(self, account: Account, limit: limits.RateLimitItem, image_count: int) -> None:
        with suppress(HistoryUnavailableError), self._open_storage() as storage:
            key = limit.key_for(_RATE_LIMITED, account.billing_account_id)
            if storage.get(key) >= image_count:  # Otherwise the window has ended meanwhile.
                storage.incr(key, limit.get_expiry(), amount=-image_count)

    def _suppress_outage_if_failing_open(self, account: Account) -> AbstractContextManager[None]:
        is_required = self._settings.requires_history(account.effective_mode)
        return nullcontext() if is_required else suppress(HistoryUnavailableError)

    @contextmanager
    def _open_storage(self) -> Iterator[Storage]:
        if not isinstance(self._store, RedisStore):
            yield self._memory_storage
            return
        with self._store.connection.use_client() as client:
            if not self._redis_storage or self._redis_storage.client is not client:
                self._redis_storage = _SharedClientStorage(client)
            yield self._redis_storage


def _create_rate_error(
    window: Strategy, limit: limits.RateLimitItem, account: Account
) -> RateLimitedError:
    return _create_limit_error(
        window, limit, _RATE_LIMITED, account.billing_account_id, f"This account may send {limit}."
    )


def _create_limit_error(
    window: Strategy, limit: limits.RateLimitItem, code: str, subject: str, message: str
) -> RateLimitedError:
    wait = window.get_window_stats(limit, code, subject).reset_time - time.time()
    return RateLimitedError(code, message, max(1, math.ceil(wait)))
