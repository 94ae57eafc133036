"""The connection to the target service, with its query and account budgets."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from attack_client.accounts import AccountPool
from attack_client.api import ApiClient, ServiceApi, create_http_client
from attack_client.keys import generate_signup_keys, read_key_file
from attack_client.oracle import Oracle
from attack_client.query_encoding import QueryFormat


class OracleConfig(Protocol):
    """The fields of an `AttackConfig` or `EvasionConfig` that determine how queries are sent."""

    @property
    def query_format(self) -> QueryFormat: ...

    @property
    def rotation_interval(self) -> int: ...

    @property
    def top_k(self) -> int | None: ...


@dataclass(frozen=True)
class ServiceConnection:
    """An API client, a source of API keys, and the limits on their use."""

    api: ServiceApi
    keys: Iterator[str]
    max_queries: int
    max_accounts: int
    concurrency: int = 2

    def create_oracle(self, config: OracleConfig) -> Oracle:
        """Return an oracle with its own account pool and the full budgets.

        Raises:
            AttackAbortedError: The first account cannot be acquired.
        """
        accounts = AccountPool(self.api, self.keys, self.max_accounts, config.rotation_interval)
        return Oracle(
            self.api,
            accounts,
            config.query_format,
            self.max_queries,
            self.concurrency,
            config.top_k,
        )


@contextmanager
def connect_to_service(
    url: str,
    key_file: Path | None,
    max_queries: int,
    max_accounts: int,
    max_wait_seconds: int,
    concurrency: int,
) -> Iterator[ServiceConnection]:
    """Yield a connection that reads keys from `key_file`, or signs up if it is None.

    Raises:
        AttackError: `url` or `key_file` is invalid.
    """
    with create_http_client(url) as http_client:
        api = ApiClient(http_client, max_wait_seconds)
        keys = read_key_file(key_file) if key_file else generate_signup_keys(api)
        yield ServiceConnection(api, keys, max_queries, max_accounts, concurrency)
