"""Use cases on accounts and their keys."""

import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from service.admin.account_import import read_accounts
from service.db.database import SQL_OUTAGES
from service.db.repositories import Repositories
from service.errors import UnavailableError
from service.schemas.account import Account
from service.schemas.admin_requests import (
    AccountListQuery,
    AuditListQuery,
    BanListQuery,
    Grants,
    KeyRotationRequest,
    UsageListQuery,
)
from service.schemas.admin_responses import (
    AccountView,
    AuditView,
    BanView,
    Credentials,
    KeyView,
    NewKey,
    Page,
    UsageView,
)
from service.schemas.clock import now

if TYPE_CHECKING:  # Importing `defense` loads torch, which most commands do not need.
    from defense.history.store import Store

_RECENT_ITEM_COUNT = 10
_POLL_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class AccountSummary:
    """An account with its latest keys, bans and audit entries, and this month's usage."""

    account: Account
    keys: list[KeyView]
    bans: list[BanView]
    audit_entries: list[AuditView]
    usage: list[UsageView]


class AccountAdmin:
    """Every method that takes an `account_id` raises NotFoundError for an unknown one."""

    def __init__(self, repositories: Repositories, history_store: Store | None) -> None:
        self._repositories = repositories
        self._accounts = repositories.accounts
        self._history_store = history_store

    def create(self, name: str, grants: Grants | None = None) -> Credentials:
        """Return the new account's id and its API key, which cannot be read again."""
        account_id, api_key = self._accounts.create(name, grants)
        return Credentials(id=account_id, api_key=api_key)

    def import_file(self, path: Path, note: str, dry_run: bool) -> Counter[str]:
        """Import all accounts of a CSV or JSON Lines file, or none and raise SetupError."""
        return self._repositories.imports.import_rows(read_accounts(path), note, dry_run)

    def get(self, account_id: str) -> AccountView:
        return self._accounts.get_view(account_id)

    def get_summary(self, account_id: str) -> AccountSummary:
        account, repositories = self._accounts.get(account_id), self._repositories
        bans = BanListQuery(q=account.id, state="all", limit=_RECENT_ITEM_COUNT)
        audit = AuditListQuery(q=account.id, limit=_RECENT_ITEM_COUNT)
        usage = UsageListQuery(q=account.id, since=now().date().replace(day=1))
        return AccountSummary(
            account,
            self.list_keys(account.id).items[:_RECENT_ITEM_COUNT],
            repositories.ban_queries.list_page(bans).items,
            repositories.audit.list_page(audit).items,
            repositories.usage.list_page(usage).items,
        )

    def list_page(self, query: AccountListQuery) -> Page[AccountView]:
        return self._accounts.list_page(query)

    def list_usage(self, query: UsageListQuery) -> Page[UsageView]:
        return self._repositories.usage.list_page(query)

    def update_grants(self, account_id: str, grants: Grants) -> AccountView:
        """Change the fields that are set in `grants`, and return the account."""
        self._accounts.update_grants(account_id, grants)
        return self.get(account_id)

    def list_keys(self, account_id: str) -> Page[KeyView]:
        rows = self._repositories.keys.list_for_account(self._accounts.get(account_id).id)
        return Page(items=[KeyView.model_validate(row) for row in rows], next=None)

    def rotate_key(self, account_id: str, request: KeyRotationRequest) -> NewKey:
        """Issue a key, and expire the account's other keys after `request.grace_seconds`."""
        key_id, api_key = self._repositories.keys.rotate(self._accounts.get(account_id).id, request)
        return NewKey(key_id=key_id, api_key=api_key)

    def revoke_key(self, account_id: str, key_id: str) -> None:
        self._repositories.keys.revoke(self._accounts.get(account_id).id, key_id)

    def erase(self, account_id: str, timeout_seconds: float = 0) -> bool:
        """Delete the account and its end users from SQL, and have every server erase their history.

        The history store, if this process has it, is erased first, so that after a failure the
        account still exists and the call can be repeated.

        Args:
            timeout_seconds: Without that store, how long to wait for a server's confirmation.

        Returns:
            Whether the history is known to be erased.
        """
        account = self._accounts.get(account_id)
        if self._history_store:
            from defense.erasure import erase_accounts

            erase_accounts(self._history_store, *self._accounts.list_ids_with_end_users(account.id))
        erasure_id = self._accounts.delete(account)
        try:
            self._repositories.database.purge_deleted_rows()
        except SQL_OUTAGES as error:
            raise UnavailableError(
                "database_unavailable",
                f"Account {account.id} is deleted, but SQLite's files could not be rewritten and "
                f"may still hold its data. The next erasure, or VACUUM, removes it. Cause: {error}",
            ) from error
        return bool(self._history_store) or self._wait_for_erasure(erasure_id, timeout_seconds)

    def _wait_for_erasure(self, erasure_id: str, timeout_seconds: float) -> bool:
        deadline = time.monotonic() + timeout_seconds
        while not self._repositories.erasures.is_confirmed(erasure_id):
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_INTERVAL_SECONDS)
        return True
