"""Charges images against quotas. The counts are in SQL, so no restart or eviction resets them."""

import math
from collections import deque
from dataclasses import dataclass
from datetime import datetime, timedelta

from limits import RateLimitItem

from service.db.database import SQL_OUTAGES
from service.db.quota_windows import QuotaWindowRepository
from service.errors import RateLimitedError
from service.schemas.clock import now


@dataclass(frozen=True)
class QuotaCharge:
    account_id: str
    window_start: datetime


class Quotas:
    def __init__(self, windows: QuotaWindowRepository) -> None:
        self._windows = windows
        self._pending_refunds = deque[tuple[QuotaCharge, int]]()

    def check(self, account_id: str, quota: RateLimitItem) -> None:
        """Raise RateLimitedError if the quota is used up."""
        started_at, used = self._windows.get_open_window(account_id, _get_period(quota))
        if used >= quota.amount:
            raise _create_quota_error(quota, started_at, used)

    def consume(self, account_id: str, quota: RateLimitItem, image_count: int) -> QuotaCharge:
        """Charge all of the images, or none and raise RateLimitedError."""
        period = _get_period(quota)
        started_at = self._windows.consume(account_id, image_count, quota.amount, period)
        if not started_at:
            raise _create_quota_error(quota, *self._windows.get_open_window(account_id, period))
        return QuotaCharge(account_id, started_at)

    def refund(self, charge: QuotaCharge, image_count: int) -> None:
        """During a database outage the refund is kept for `retry_refunds`."""
        try:
            self._windows.refund(charge.account_id, charge.window_start, image_count)
        except SQL_OUTAGES:
            self._pending_refunds.append((charge, image_count))

    def retry_refunds(self) -> None:
        for _ in range(len(self._pending_refunds)):
            self.refund(*self._pending_refunds.popleft())


def _get_period(quota: RateLimitItem) -> timedelta:
    return timedelta(seconds=quota.get_expiry())


def _create_quota_error(quota: RateLimitItem, started_at: datetime, used: int) -> RateLimitedError:
    wait = started_at + _get_period(quota) - now()
    message = f"This account may send {quota}, and has {max(quota.amount - used, 0)} left."
    return RateLimitedError("quota_exceeded", message, max(1, math.ceil(wait.total_seconds())))
