"""Which bans each admin operation lifts, on SQLite and PostgreSQL."""

import pytest

from defense import Verdict
from service.errors import NotFoundError
from service.schemas.admin_requests import AuditedRequest, BanListQuery, ExpiryRequest


@pytest.fixture
def account_id(repositories):
    return repositories.accounts.create("banned")[0]


def create_detector_ban(repositories, account_id, shadow):
    account = repositories.accounts.get(account_id)
    return repositories.bans.create_detector_ban(
        account, Verdict("ban", "probing"), "detector", shadow
    )


def test_lifting_a_shadow_or_replaced_ban_keeps_the_active_ban(repositories, account_id):
    shadow = create_detector_ban(repositories, account_id, shadow=True)[0]
    replaced, permanent = (
        repositories.bans.create_manual_ban(account_id, ExpiryRequest()) for _ in range(2)
    )
    repositories.bans.lift(account_id, AuditedRequest(), shadow.reference)
    with pytest.raises(NotFoundError, match="no longer active"):
        repositories.bans.lift(account_id, AuditedRequest(), replaced.reference)
    assert repositories.ban_queries.get(shadow.reference).state == "lifted"
    assert repositories.accounts.get(account_id).ban_reference == permanent.reference
    repositories.bans.lift(account_id, AuditedRequest(), permanent.reference)
    assert repositories.accounts.get(account_id).status == "active"


def test_account_has_one_open_shadow_ban_across_epochs(repositories, account_id):
    first, _ = create_detector_ban(repositories, account_id, shadow=True)
    repositories.bans.create_manual_ban(account_id, ExpiryRequest(hours=1e-9))
    repositories.bans.end_expired_ban(repositories.accounts.get(account_id))
    second, is_new = create_detector_ban(repositories, account_id, shadow=True)
    assert (second.reference, is_new) == (first.reference, False)
    shadow_bans = repositories.ban_queries.list_page(BanListQuery(q=account_id, state="shadow"))
    assert len(shadow_bans.items) == 1


def test_allowlisting_lifts_only_the_bans_of_the_accounts_end_users(repositories, account_id):
    parents = map(repositories.accounts.get, (account_id, repositories.accounts.create("other")[0]))
    user_ids = [repositories.accounts.create_end_user(parent, "user").id for parent in parents]
    for user_id in user_ids:
        create_detector_ban(repositories, user_id, shadow=False)
    repositories.bans.add_to_allowlist(account_id, ExpiryRequest())
    assert [repositories.accounts.get(user_id).status for user_id in user_ids] == [
        "active",
        "banned",
    ]
