"""Finds the account of a request. SQL is read every time, so bans and revocations apply at once."""

from anyio import to_thread

from service.admission.rate_limiter import RateLimiter
from service.db.repositories import Repositories
from service.errors import UnauthorizedError
from service.observability import json_logging
from service.schemas.account import Account

_INVALID_KEY_MESSAGE = "The API key is not valid."


class AccountResolver:
    """Each `Repositories` argument is bound to the audit log's actor of that name."""

    def __init__(
        self,
        customer: Repositories,
        gateway: Repositories,
        server: Repositories,
        rate_limiter: RateLimiter,
    ) -> None:
        self._customer = customer
        self._gateway = gateway
        self._server = server
        self._rate_limiter = rate_limiter
        self._run_query = server.database.run_with_timeout

    async def resolve_api_key(self, api_key: str) -> Account:
        """Return the key's account, or raise UnauthorizedError."""
        if not (account := await self._run_query(self._customer.accounts.find_by_api_key, api_key)):
            raise UnauthorizedError(_INVALID_KEY_MESSAGE)
        return await self._end_expired_ban(account)

    async def resolve_external_id(self, outside_id: str) -> Account:
        """Return the account that a gateway names. It is created on first use."""
        get_or_create = self._gateway.accounts.get_or_create_by_external_id
        return await self._end_expired_ban(await self._run_query(get_or_create, outside_id))

    async def resolve_end_user(self, parent: Account, name: str) -> Account:
        """Return the end user `name` of `parent`. It is created on first use.

        Raises:
            RateLimitedError: `parent` has created too many end users this hour.
            UnauthorizedError: `parent` has been erased.
        """
        accounts = self._customer.accounts
        if not (account := await self._run_query(accounts.find_end_user, parent, name)):
            await to_thread.run_sync(self._rate_limiter.consume_end_user_limit, parent)
            if not (account := await self._run_query(accounts.create_end_user, parent, name)):
                raise UnauthorizedError(_INVALID_KEY_MESSAGE)
        return await self._end_expired_ban(account)

    async def _end_expired_ban(self, account: Account) -> Account:
        json_logging.add_request_fields(account=account.id)
        if account.epoch_ban_reference and not account.ban_reference:
            await self._run_query(self._server.bans.end_expired_ban, account)
            return await self._run_query(self._server.accounts.get, account.id)
        return account
