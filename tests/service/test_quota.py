"""Quotas and rate limits, on SQLite and PostgreSQL, with the memory and Redis stores."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from threading import Barrier

import pytest
from sqlalchemy import update

from defense import MemoryStore, RedisStore
from service.admission.quota import Quotas
from service.admission.rate_limiter import RateLimiter
from service.db.quota_windows import QuotaWindowRepository
from service.db.tables import QuotaWindowRow
from service.errors import RateLimitedError
from service.schemas.admin_requests import Grants
from service.schemas.clock import now


@pytest.fixture(params=["memory", "redis"])
def create_limiter(request, database, settings, redis_url):
    """Each limiter starts with an empty store, as after a restart or an eviction."""
    with closing(RedisStore(redis_url)) as redis_store:

        def create_with_empty_store():
            with redis_store.connection.use_client() as client:
                client.flushall()
            store = redis_store if request.param == "redis" else MemoryStore()
            return RateLimiter(settings, store, Quotas(QuotaWindowRepository(database)))

        yield create_with_empty_store


def create_account(repositories, **grants):
    return repositories.accounts.get(repositories.accounts.create("limited", Grants(**grants))[0])


def count_accepted(limiter, account, image_count=1, attempt_count=50):
    accepted_count = 0
    for _ in range(attempt_count):
        with suppress(RateLimitedError):
            limiter.consume_limits(account, image_count)
            accepted_count += image_count
    return accepted_count


def test_quota_usage_survives_an_empty_store_and_a_limit_change(repositories, create_limiter):
    account, accepted_counts = create_account(repositories), []
    for quota in ("4/month", "4/month", "5/month", "3/month", "7/year"):
        repositories.accounts.update_grants(account.id, Grants(quota=quota))
        accepted_counts.append(
            count_accepted(create_limiter(), repositories.accounts.get(account.id), 1, 9)
        )
    assert accepted_counts == [4, 0, 1, 0, 2]


@pytest.mark.parametrize("limit", ["quota", "rate_limit"])
def test_rejected_batch_does_not_consume_the_remaining_limit(repositories, create_limiter, limit):
    account, limiter = create_account(repositories, **{limit: "100/month"}), create_limiter()
    barrier = Barrier(4)

    def send_batch(_):
        barrier.wait()
        return count_accepted(limiter, account, 60, 1)

    with ThreadPoolExecutor(4) as executor:
        assert sum(executor.map(send_batch, range(4))) == 60
    assert count_accepted(limiter, account) == 40


def test_request_over_the_quota_does_not_count_against_the_rate_limit(repositories, create_limiter):
    account = create_account(repositories, quota="2/day", rate_limit="5/hour")
    limiter = create_limiter()
    assert count_accepted(limiter, account, 1, 9) == 2
    repositories.accounts.update_grants(account.id, Grants(quota="unlimited"))
    assert count_accepted(limiter, repositories.accounts.get(account.id), 1, 9) == 3


def test_expired_window_resets_and_ignores_a_late_refund(repositories, database, create_limiter):
    account, limiter = create_account(repositories, quota="3/day"), create_limiter()
    charge = limiter.consume_limits(account, 3)
    with database.session.begin() as session:
        statement = update(QuotaWindowRow).filter_by(account_id=account.id)
        session.execute(statement.values(started_at=now() - timedelta(days=1)))
    assert count_accepted(limiter, account, 1, 9) == 3
    Quotas(QuotaWindowRepository(database)).refund(charge, 3)
    with pytest.raises(RateLimitedError, match="has 0 left"):
        limiter.check_limits(account)
