"""Ban lifecycle, search, mode overrides and the outbox, on SQLite and PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from defense import Verdict
from service.admin.pagination import iterate_items
from service.db import outbox, search
from service.db.repositories import Repositories
from service.db.tables import AccountRow, BanRow, OutboxRow
from service.errors import NotFoundError
from service.schemas.admin_requests import (
    AccountListQuery,
    AuditedRequest,
    AuditListQuery,
    BanListQuery,
    ExpiryRequest,
    ModeChangeRequest,
)
from service.schemas.clock import now


@pytest.fixture
def account(repositories):
    return repositories.accounts.get(repositories.accounts.create("tested")[0])


def create_detector_ban(repositories, account, shadow=False):
    return repositories.bans.create_detector_ban(
        account, Verdict("ban", "reason"), "detector-1", shadow
    )


def execute_statement(repositories, statement):
    with repositories.database.session.begin() as session:
        session.execute(statement)


def list_ban_states(repositories, account):
    return [
        ban.state
        for ban in repositories.ban_queries.list_page(BanListQuery(q=account.id, state="all")).items
    ]


def test_concurrent_detector_bans_create_one_row(repositories, account):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: create_detector_ban(repositories, account), range(16)))
    assert {ban.reference for ban, _ in results} == {
        repositories.accounts.get(account.id).ban_reference
    }
    assert sum(is_new for _, is_new in results) == 1


def test_stale_verdict_does_not_ban_after_a_lift_or_allowlisting(repositories, account):
    create_detector_ban(repositories, account)
    repositories.bans.lift(account.id, AuditedRequest())
    assert create_detector_ban(repositories, account) == (None, False)
    account = repositories.accounts.get(account.id)
    repositories.bans.add_to_allowlist(account.id, ExpiryRequest())
    assert create_detector_ban(repositories, account) == (None, False)
    assert list_ban_states(repositories, account) == ["lifted"]


def test_ban_duration_escalates_after_expiry_but_not_after_a_lift(repositories, account):
    duration_days = []
    for is_lifted in (False, True, False, False, False, False, False):
        ban, _ = create_detector_ban(repositories, repositories.accounts.get(account.id))
        duration_days.append(round((ban.expires_at - ban.created_at) / timedelta(days=1)))
        if is_lifted:
            repositories.bans.lift(account.id, AuditedRequest())
            continue
        execute_statement(
            repositories, update(BanRow).filter_by(id=ban.id).values(expires_at=now())
        )
        expired_account = repositories.accounts.get(account.id)
        assert expired_account.status == "active"
        repositories.bans.end_expired_ban(expired_account)
        repositories.bans.end_expired_ban(expired_account)
        assert repositories.accounts.get(account.id).epoch == expired_account.epoch + 1
    assert duration_days == [1, 4, 4, 16, 64, 256, 365]


def test_manual_ban_replaces_a_detector_ban_and_an_allowlist_entry(repositories, account):
    create_detector_ban(repositories, account, shadow=True)
    create_detector_ban(repositories, account)
    repositories.bans.create_manual_ban(account.id, ExpiryRequest())
    assert list_ban_states(repositories, account) == ["active", "expired", "shadow"]
    repositories.bans.add_to_allowlist(account.id, ExpiryRequest())
    assert list_ban_states(repositories, account) == ["lifted", "expired", "lifted"]
    repositories.bans.create_manual_ban(account.id, ExpiryRequest(hours=1))
    view = repositories.accounts.get_view(account.id)
    assert (view.status, view.allowlisted) == ("banned", False)


def test_allowlist_entry_expires(repositories, account):
    repositories.bans.add_to_allowlist(account.id, ExpiryRequest(hours=1))
    assert repositories.accounts.get(account.id).effective_mode == "off"
    execute_statement(
        repositories, update(AccountRow).filter_by(id=account.id).values(allowlisted_until=now())
    )
    assert repositories.accounts.get(account.id).effective_mode != "off"
    with pytest.raises(NotFoundError, match="not allowlisted"):
        repositories.bans.remove_from_allowlist(account.id, AuditedRequest())


def test_search_escapes_wildcards_and_extracts_a_ban_reference(repositories):
    account_ids = [
        repositories.accounts.create(name)[0] for name in ("Émile 100%_x", "Émile 1000 x")
    ]
    ban = repositories.bans.create_manual_ban(account_ids[1], ExpiryRequest())

    def search_ids(**filters):
        return [
            row.id
            for row in iterate_items(repositories.accounts.list_page, AccountListQuery(**filters))
        ]

    assert search_ids(q="Émile 100") == search_ids(q="mILE 100") == account_ids[::-1]
    assert search_ids(q="100%_") == search_ids(q="Émile", status="active") == account_ids[:1]
    assert search_ids(q=f"Quote {ban.reference.upper()} to the operator.") == account_ids[1:]
    assert search_ids(q="Émile", status="banned") == account_ids[1:]


@pytest.mark.parametrize("max_listed_ids", [0, 100])
def test_ban_and_audit_search_results_do_not_depend_on_max_listed_ids(
    repositories, monkeypatch, max_listed_ids
):
    monkeypatch.setattr(search, "_MAX_LISTED_IDS", max_listed_ids)
    account_ids = [
        repositories.accounts.create(f"audited {max_listed_ids} {index}")[0] for index in range(2)
    ]
    repositories.audit.commit_entry("logged_in", None)
    entries = repositories.audit.list_page(AuditListQuery(q=f"Audited {max_listed_ids} ")).items
    assert [entry.account_id for entry in entries] == account_ids[::-1]
    for account_id in (*account_ids, repositories.accounts.create("another")[0]):
        repositories.bans.create_manual_ban(account_id, ExpiryRequest())
    bans = repositories.ban_queries.list_page(BanListQuery(q=f"Audited {max_listed_ids} ")).items
    assert [ban.account_id for ban in bans] == account_ids[::-1]


def test_latest_of_mode_override_and_setting_change_applies(database, settings):
    def start_replica(setting):
        modes = Repositories(
            database, settings.model_copy(update={"mode": setting}), "server"
        ).modes
        modes.publish_setting()
        return modes

    start_replica("shadow").set_override(ModeChangeRequest(mode="off"))
    assert start_replica("shadow").get_current() == "off"
    running_replica = start_replica("enforce")
    assert running_replica.get_current() == "enforce"
    assert start_replica("off").get_current() == "off"
    assert (running_replica.get_current(), running_replica.get_served()) == ("enforce", "off")


def test_outbox_message_has_one_consumer_and_is_retried_until_it_succeeds(repositories, account):
    while outbox.process_next(repositories.database, "forget", lambda _: True):
        pass
    repositories.bans.add_to_allowlist(account.id, ExpiryRequest())
    attempt_counts = []

    def process_message(succeeds):
        return outbox.process_next(
            repositories.database,
            "forget",
            lambda message: attempt_counts.append(message.attempts) or succeeds,
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(process_message, [False] * 4))
    for _ in range(2):
        execute_statement(repositories, update(OutboxRow).values(due_at=now()))
        process_message(True)
    assert attempt_counts == [1, 2]
