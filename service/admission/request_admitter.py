"""Admits a request with images, and settles its limits and usage when it ends."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from anyio import to_thread

from service.accounting.traffic_stats import TrafficStats
from service.accounting.usage_meter import UsageMeter
from service.admission.capacity_pool import CapacityPool, Lease
from service.admission.fair_executor import FairExecutor
from service.admission.quota import QuotaCharge, Quotas
from service.admission.rate_limiter import RateLimiter
from service.errors import ApiError, BadRequestError, ForbiddenError
from service.schemas.account import Account
from service.settings import Settings


@dataclass
class RequestContext:
    """The state of one admitted request."""

    account: Account
    body: bytes
    memory: Lease
    is_disconnected: Callable[[], bool]
    executor: FairExecutor
    rate_limiter: RateLimiter
    image_count: int = 0
    quota_charge: QuotaCharge | None = None
    image_errors: Sequence[ApiError] = ()
    """Errors of single images, in a batch response that still succeeds."""

    async def consume_limits(self, image_count: int) -> None:
        """Count the request's images against its account's limits, or raise RateLimitedError."""
        if self.rate_limiter.has_limits(self.account):
            consume = self.rate_limiter.consume_limits
            self.quota_charge = await to_thread.run_sync(consume, self.account, image_count)
        self.image_count = image_count

    def submit[T](self, job: Callable[[], T]) -> asyncio.Future[T]:
        """Run `job` on a worker thread, in this account's queue."""
        return self.executor.submit(self.account.billing_account_id, job)

    def submit_if_connected[T](self, job: Callable[[], T]) -> asyncio.Future[T]:
        """As `submit`, but skip `job` if the client has disconnected when it is dispatched."""

        def run_job() -> T:
            self.check_connected()
            return job()

        return self.submit(run_job)

    def check_connected(self) -> None:
        if self.is_disconnected():
            raise BadRequestError("disconnected", "The connection closed before the response.")


class RequestAdmitter:
    def __init__(
        self,
        executor: FairExecutor,
        rate_limiter: RateLimiter,
        quotas: Quotas,
        usage_meter: UsageMeter,
        traffic_stats: TrafficStats,
        settings: Settings,
    ) -> None:
        self.request_slots = CapacityPool(settings.max_pending)
        self.memory_budget = CapacityPool(settings.memory_budget_bytes)
        self._executor = executor
        self._rate_limiter = rate_limiter
        self._quotas = quotas
        self._usage_meter = usage_meter
        self._traffic_stats = traffic_stats

    @asynccontextmanager
    async def admit(
        self,
        account: Account,
        read_body: Callable[[Lease], Awaitable[bytes]],
        is_disconnected: Callable[[], bool],
    ) -> AsyncIterator[RequestContext]:
        """Take a request slot, check the limits, and read the body within the memory budget.

        On exit it records usage, and refunds the quota of the images that were not served.

        Raises:
            UnavailableError: The server is at capacity.
            RateLimitedError: The account has reached a limit.
        """
        account_id, limiter = account.billing_account_id, self._rate_limiter
        with (
            self.request_slots.lease(account_id) as slot,
            self.memory_budget.lease(account_id) as memory,
        ):
            slot.acquire(1)
            if limiter.has_limits(account):
                await to_thread.run_sync(limiter.check_limits, account)
            body = await read_body(memory)
            start_time, served_count = time.perf_counter(), 0
            context = RequestContext(
                account, body, memory, is_disconnected, self._executor, limiter
            )
            try:
                yield context
            except ForbiddenError:
                self._usage_meter.count(account_id, refused=context.image_count)
                raise
            else:
                served_count = context.image_count - len(context.image_errors)
                refused_count = sum(
                    isinstance(each, ForbiddenError) for each in context.image_errors
                )
                self._usage_meter.count(account_id, served_count, refused_count)
                self._traffic_stats.count(seconds=time.perf_counter() - start_time)
            finally:
                if context.quota_charge and (unused_count := context.image_count - served_count):
                    await to_thread.run_sync(
                        self._quotas.refund, context.quota_charge, unused_count
                    )

    def count_banned_request(self, billing_account_id: str, has_images: bool) -> None:
        """A banned account's body is not read, so a request with images counts as one refusal."""
        self._traffic_stats.count(refusals=1)
        self._usage_meter.count(billing_account_id, refused=int(has_images))
