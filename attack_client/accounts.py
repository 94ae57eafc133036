"""The attacker's pool of accounts."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from attack_client.api import KeyRejectedError, ModelMetadata, ServiceApi
from attack_client.disguises import AccountRotation
from attack_client.errors import AttackAbortedError

_MAX_KEY_ATTEMPTS = 1000


class Account(NamedTuple):
    """An API key, and the model metadata with the limits that apply to that key."""

    api_key: str
    model: ModelMetadata


class AccountPool:
    """Selects the account for each query, and acquires each account on first use.

    Args:
        api: Used to validate each key.
        keys: The source of API keys.
        max_accounts: The account budget.
        rotation_interval: Consecutive queries per account; 0 rotates only after a ban.

    Raises:
        AttackAbortedError: The first account cannot be acquired.
    """

    def __init__(
        self, api: ServiceApi, keys: Iterator[str], max_accounts: int, rotation_interval: int = 0
    ) -> None:
        self._api = api
        self._keys = keys
        self._rotation = AccountRotation(max_accounts, rotation_interval)
        self._abort_message = "The account budget is spent."
        self._keys_exhausted = False
        self._removed_indices: set[int] = set()
        self.acquired: list[Account] = []
        if not max_accounts or not self._acquire_account():
            raise AttackAbortedError(self._abort_message)

    def select_account(self) -> int:
        """Return the index in `acquired` of the account that sends the next query.

        Raises:
            AttackAbortedError: No account remains.
        """
        while (index := self._rotation.select_account()) is not None:
            if index < len(self.acquired) or self._acquire_account():
                return index
            self._rotation.remove_account(index)
        raise AttackAbortedError(self._abort_message)

    @property
    def is_exhausted(self) -> bool:
        """Whether every account was removed, and no further one can be acquired."""
        return self._rotation.current_account is None

    def remove_account(self, index: int) -> bool:
        """Remove an account from the rotation. Return False if it was already removed."""
        if was_active := index not in self._removed_indices:
            self._removed_indices.add(index)
            self._rotation.remove_account(index)
        return was_active

    def remove_acquired_accounts(self) -> None:
        """Force the next query to use an account with no query history."""
        for index in range(len(self.acquired)):
            self.remove_account(index)

    def _acquire_account(self) -> bool:
        """Append the next valid key to `acquired`. Return False if there is none."""
        if self._keys_exhausted:
            return False
        self._keys_exhausted, last_rejection = True, ""
        try:
            for api_key in islice(self._keys, _MAX_KEY_ATTEMPTS):
                try:
                    self.acquired.append(Account(api_key, self._api.get_model_metadata(api_key)))
                except KeyRejectedError as error:
                    last_rejection = f" The last key was rejected: {error}"
                    continue
                self._keys_exhausted = False
                return True
            self._abort_message = f"No usable key is left.{last_rejection}"
        except AttackAbortedError as error:
            self._abort_message = str(error)
        return False
