"""Account imports, usage metering and end users, on SQLite and PostgreSQL."""

from collections import Counter
from datetime import date

import pytest
from sqlalchemy import delete

from defense import MemoryStore
from service.accounting.usage_meter import UsageMeter
from service.admin.accounts import AccountAdmin
from service.admission.rate_limiter import RateLimiter
from service.db.account_policy import publish_default_max_top_k
from service.db.tables import SharedValueRow
from service.errors import RateLimitedError
from service.schemas.admin_requests import (
    AccountListQuery,
    ExpiryRequest,
    Grants,
    ImportedAccount,
    UsageListQuery,
)
from service.settings import Settings


def list_usage_counts(repositories, account_id, **period):
    items = repositories.usage.list_page(UsageListQuery(q=account_id, **period)).items
    return [(item.served, item.refused) for item in items]


def test_import_updates_only_the_given_fields(repositories):
    def import_account(dry_run=False, **fields):
        rows = {"Row 2": ImportedAccount(outside_id="imported", **fields)}
        return +repositories.imports.import_rows(rows, "", dry_run)

    assert (
        import_account(dry_run=True, quota="9/day")
        == import_account(quota="5/day", max_top_k=2)
        == {"created": 1}
    )
    account = repositories.accounts.get_or_create_by_external_id("imported")
    repositories.bans.create_manual_ban(account.id, ExpiryRequest())
    assert import_account(name="Named", max_top_k=None) == {"changed": 1}
    updated = repositories.accounts.get_or_create_by_external_id("imported")
    assert updated.id == account.id
    assert (updated.name, updated.quota, updated.max_top_k) == ("Named", "5/day", 5)
    assert updated.status == "banned"


def test_usage_is_summed_across_replicas_and_batches_are_idempotent(repositories):
    account_id = repositories.accounts.create("billed")[0]
    days = [date(2027, 1, day) for day in (30, 31)]
    usage_counts = {(account_id, day): Counter(served=day.day, refused=1) for day in days}
    for writer_id in ("first", "second", "first"):
        repositories.usage.add_batch(f"{writer_id} {account_id}", 1, usage_counts)
    assert list_usage_counts(repositories, account_id) == [(122, 4)]
    assert list_usage_counts(repositories, account_id, since=days[1]) == [(62, 2)]
    assert list_usage_counts(repositories, account_id, until=date(2027, 1, 29)) == []


@pytest.mark.parametrize("is_committed", [False, True])
def test_usage_counts_survive_a_failed_write(repositories, monkeypatch, is_committed):
    account_id = repositories.accounts.create("billed")[0]
    meter, add_batch = UsageMeter(repositories.usage), repositories.usage.add_batch

    def fail_add_batch(*batch):
        if is_committed:
            add_batch(*batch)
        raise ConnectionError

    meter.count(account_id, served=3)
    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(repositories.usage, "add_batch", fail_add_batch)
        meter.flush()
    meter.count(account_id, served=4, refused=1)
    meter.count("acc_erased", served=1)
    meter.flush()
    assert list_usage_counts(repositories, account_id) == [(7, 1)]


def test_end_users_are_rate_limited_listed_separately_and_erased_with_their_parent(repositories):
    accounts, store = repositories.accounts, MemoryStore()
    parent = accounts.get(accounts.create("parent")[0])
    limiter = RateLimiter(Settings(end_users_per_hour=1), store, None)
    limiter.consume_end_user_limit(parent)
    with pytest.raises(RateLimitedError, match="1 new end users"):
        limiter.consume_end_user_limit(parent)

    user = accounts.create_end_user(parent, "someone")
    assert accounts.create_end_user(parent, "someone") == user
    assert accounts.list_page(AccountListQuery(limit=1)).items[0].id == parent.id
    end_users = accounts.list_page(AccountListQuery(q=f"{parent.id}/")).items
    assert [end_user.id for end_user in end_users] == [user.id]
    repositories.bans.create_manual_ban(user.id, ExpiryRequest())
    repositories.usage.add_batch(
        parent.id, 1, {(parent.id, date.today()): Counter(served=1, refused=0)}
    )
    AccountAdmin(repositories, store).erase(parent.id)
    assert accounts.list_ids_with_end_users(parent.id) == []
    assert accounts.create_end_user(parent, "after-erasure") is None


def test_refused_request_is_counted(repositories):
    account_id, meter = repositories.accounts.create("billed")[0], UsageMeter(repositories.usage)
    meter.count(account_id, refused=True)
    meter.flush()
    assert list_usage_counts(repositories, account_id) == [(0, 1)]


def test_rejected_usage_row_does_not_block_other_rows(repositories):
    rejected_id = repositories.accounts.create("rejected")[0]
    accepted_id = repositories.accounts.create("accepted")[0]
    meter = UsageMeter(repositories.usage)
    meter.count(rejected_id, served=2**70)
    for _ in range(2):
        meter.count(accepted_id, served=1)
        meter.flush()
    assert list_usage_counts(repositories, accepted_id) == [(2, 0)]
    assert [row["account_id"] for row in meter.get_unwritten_rows()] == [rejected_id]


def test_account_created_before_first_startup_gets_the_servers_default_max_top_k(
    repositories, database
):
    accounts = repositories.accounts
    default_id = accounts.create("default")[0]
    explicit_id = accounts.create("explicit", Grants(max_top_k=5))[0]
    try:
        for default in (9, 3):
            publish_default_max_top_k(database, default)
        assert accounts.get(default_id).max_top_k == 9
        assert accounts.get(explicit_id).max_top_k == 5
    finally:
        with database.session.begin() as session:
            session.execute(delete(SharedValueRow).filter_by(name="default_max_top_k"))


def test_pagination_continues_after_the_cursor_account_is_erased(repositories):
    account_ids = [repositories.accounts.create("paged")[0] for _ in range(3)]
    first_page = repositories.accounts.list_page(AccountListQuery(limit=1))
    AccountAdmin(repositories, MemoryStore()).erase(account_ids[2])
    second_page = repositories.accounts.list_page(AccountListQuery(limit=2, cursor=first_page.next))
    assert [account.id for account in second_page.items] == [account_ids[1], account_ids[0]]
