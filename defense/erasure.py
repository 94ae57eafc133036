"""Deletes the stored history of accounts, for every detector type and version."""

from defense.cross_account import SHARED_LOG_SUFFIXES, hash_account
from defense.history.store import Store, is_account_log

_MAX_SELECTIVE_REMOVALS = 100
"""Above this account count, clear a shared log: each removal scans the whole log."""


def erase_accounts(store: Store, *accounts: str) -> None:
    """Delete the logs of `accounts` and their entries in the cross-account logs.

    Raises:
        HistoryUnavailableError: `store` is unreachable.
    """
    unique_accounts = set(accounts)
    for log_name in store.list_logs():
        if not log_name.endswith(SHARED_LOG_SUFFIXES):
            if is_account_log(log_name, unique_accounts):
                store.clear(log_name)
        elif len(unique_accounts) > _MAX_SELECTIVE_REMOVALS:
            store.clear(log_name)
        else:
            for account in unique_accounts:
                store.remove_entries(log_name, hash_account(account))
