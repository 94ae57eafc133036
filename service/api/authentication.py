"""Maps a request's credentials to an account, the admin, or the metrics scraper."""

import hmac
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import SecretStr, TypeAdapter

from service.api.dependencies import OperatorAccessDep, SettingsDep, get_container
from service.errors import BadRequestError, CheckOnlyError, ForbiddenError, UnauthorizedError
from service.schemas.account import Account
from service.schemas.admin_requests import Name

_ACCOUNT_HEADER, _END_USER_HEADER = "X-Probewall-Account", "X-Probewall-User"
_NAME_ADAPTER = TypeAdapter[str](Name)
_DEFAULT_TOP_K = 5

IDENTITY_HEADERS = [
    {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}
    for name, description in (
        (_ACCOUNT_HEADER, "The account, for the gateway token only."),
        (_END_USER_HEADER, "An end user, for an account that has the grant `end_users`."),
    )
]
"""For OpenAPI. FastAPI must not validate them, as they are ignored from any other caller."""


async def _get_bearer_token(
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> str:
    if bearer is None:
        raise UnauthorizedError("Send a key in the header `Authorization: Bearer KEY`.")
    return bearer.credentials


_BearerToken = Annotated[str, Depends(_get_bearer_token)]


async def authenticate_customer(request: Request, token: _BearerToken) -> Account:
    """Return the account of an API key or of a gateway's header.

    Raises:
        UnauthorizedError: The key is not valid.
        BannedError: The account or its end user is banned.
    """
    container = get_container(request)
    if not container.classifier:
        raise CheckOnlyError
    if _matches_secret(token, container.settings.gateway_token):
        account = await authenticate_gateway(request, token)
    else:
        key_holder = await container.account_resolver.resolve_api_key(token)
        account = await _select_end_user(request, key_holder)
    if account.ban_reference:
        raise account.create_banned_error(account.ban_reference, account.ban_expires_at)
    return account


async def authenticate_gateway(request: Request, token: _BearerToken) -> Account:
    """Return the account that the gateway names, banned or not, or raise UnauthorizedError."""
    container = get_container(request)
    if not _matches_secret(token, container.settings.gateway_token):
        raise UnauthorizedError("This route needs the gateway token.")
    outside_id = _read_name_header(request, _ACCOUNT_HEADER, "invalid_account")
    account = await container.account_resolver.resolve_external_id(outside_id)
    return await _select_end_user(request, account)


async def require_admin_token(access: OperatorAccessDep, token: _BearerToken) -> None:
    if not access.is_admin_token(token):
        raise UnauthorizedError("This route needs the admin token.")


async def require_metrics_token(
    access: OperatorAccessDep, settings: SettingsDep, token: _BearerToken
) -> None:
    if not access.is_admin_token(token) and not _matches_secret(token, settings.metrics_token):
        raise UnauthorizedError("This route needs the metrics token.")


def authorize_top_k(top_k: int | None, account: Account) -> int:
    """Return the number of scores to send, or raise ForbiddenError past `account.max_top_k`."""
    if top_k and top_k > account.max_top_k:
        raise ForbiddenError(
            "top_k_not_allowed", f"This account may request at most {account.max_top_k} scores."
        )
    return top_k or min(_DEFAULT_TOP_K, account.max_top_k)


async def _select_end_user(request: Request, account: Account) -> Account:
    """Return the end user that a trusted `account` names, or else `account`. Count it if banned."""
    container = get_container(request)
    if account.end_users and not account.ban_reference and request.headers.get(_END_USER_HEADER):
        name = _read_name_header(request, _END_USER_HEADER, "invalid_end_user")
        account = await container.account_resolver.resolve_end_user(account, name)
    if account.ban_reference:
        container.admitter.count_banned_request(
            account.billing_account_id, request.method == "POST"
        )
    return account


def _read_name_header(request: Request, header: str, error_code: str) -> str:
    """A repeated header is an error: a gateway that appends its own would let customers choose."""
    try:
        [value] = request.headers.getlist(header)
        return _NAME_ADAPTER.validate_python(value.encode("latin-1").decode())
    except ValueError:
        raise BadRequestError(
            error_code, f"Send {header} once, with 1 to 200 characters in UTF-8."
        ) from None


def _matches_secret(token: str, secret: SecretStr | None) -> bool:
    return bool(secret and hmac.compare_digest(token.encode(), secret.get_secret_value().encode()))


Customer = Annotated[Account, Depends(authenticate_customer)]
"""An account that is not banned."""
GatewayAccount = Annotated[Account, Depends(authenticate_gateway)]
