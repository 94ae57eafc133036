"""Validates the audit's keys, and divides them among its scenarios."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from attack_client.accounts import Account
from attack_client.api import KeyRejectedError, ModelMetadata, ServiceApi
from attack_client.audit.scenarios import Scenario
from attack_client.errors import AttackError
from attack_client.keys import read_key_file
from attack_client.service_connection import ServiceConnection


@dataclass(frozen=True)
class AuditAccounts:
    """The accounts that are available to an audit."""

    model: ModelMetadata
    """With the limits of the first defended account."""
    keys: Iterator[str]
    key_count: int
    """The number of usable defended keys, at most the account budget."""
    control_keys: list[str]

    def validate_key_count(self, scenarios: Sequence[Scenario]) -> None:
        """Raise `AttackError` unless each scenario can get its `min_accounts`."""
        if self.key_count < (required := sum(scenario.min_accounts for scenario in scenarios)):
            raise AttackError(
                f"This audit requires at least {required} accounts, but --keys and --max-accounts "
                f"provide {self.key_count} that are not banned. Create more with "
                "`probewall accounts create audit --count 100 > keys.txt`."
            )


def load_accounts(
    connection: ServiceConnection, key_file: Path | None, control_key_file: Path | None
) -> AuditAccounts:
    """Read and validate the keys. Without `key_file`, take them lazily from `connection`.

    Raises:
        AttackError: A key file is invalid, no key is usable, or a control account is not valid.
        AttackAbortedError: A request failed.
    """
    api = connection.api
    control_keys = list(read_key_file(control_key_file)) if control_key_file else []
    file_keys = list(read_key_file(key_file)) if key_file else []
    if set(file_keys) & set(control_keys):
        raise AttackError("--keys and --control-keys must not have a key in common.")
    control_accounts = list(_generate_usable_accounts(api, control_keys))
    if rejected_count := len(control_keys) - len(control_accounts):
        raise AttackError(
            f"{rejected_count} of the keys in {control_key_file} are unknown or banned. Such an "
            "account is not a valid control."
        )
    usable_accounts = _generate_usable_accounts(api, file_keys or [next(connection.keys)])
    if not (accounts := list(islice(usable_accounts, connection.max_accounts))):
        raise AttackError("Every key is unknown or banned.")
    model, keys = accounts[0].model, [account.api_key for account in accounts]
    required_top_k = min(model.max_top_k, len(model.labels))
    if any(account.model.max_top_k < required_top_k for account in control_accounts):
        raise AttackError(
            f"An account in {control_key_file} has a max_top_k below that of the defended accounts "
            f"({required_top_k}), so it is not a valid control."
        )
    if key_file:
        return AuditAccounts(model, iter(keys), len(keys), control_keys)
    return AuditAccounts(model, chain(keys, connection.keys), connection.max_accounts, control_keys)


def allocate_accounts(key_count: int, scenarios: Sequence[Scenario]) -> int:
    """Return the first scenario's share of `key_count`. The others divide what it leaves."""
    total_weight = sum(scenario.min_accounts for scenario in scenarios)
    return key_count * scenarios[0].min_accounts // total_weight


def _generate_usable_accounts(api: ServiceApi, keys: Sequence[str]) -> Iterator[Account]:
    for api_key in keys:
        try:
            yield Account(api_key, api.get_model_metadata(api_key))
        except KeyRejectedError:
            continue
