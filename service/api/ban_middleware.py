"""Serves a banned account's repeated requests from the cache, ahead of routing and SQL."""

from collections.abc import Hashable
from typing import NamedTuple

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from service.admission.request_admitter import RequestAdmitter
from service.api.request_logging import CACHED_BAN_ROUTE
from service.enforcement.ban_response_cache import BanResponseCache

_CREDENTIAL_HEADERS = (b"authorization", b"x-probewall-account", b"x-probewall-user")


class CachedBan(NamedTuple):
    response: Response
    billing_account_id: str


class BanCacheMiddleware:
    def __init__(
        self, app: ASGIApp, cache: BanResponseCache[CachedBan], admitter: RequestAdmitter
    ) -> None:
        self._app = app
        self._cache = cache
        self._admitter = admitter

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        cached = self._cache.get(get_cache_key(scope)) if scope["type"] == "http" else None
        if cached:
            scope[CACHED_BAN_ROUTE] = True
            self._admitter.count_banned_request(
                cached.billing_account_id, scope["method"] == "POST"
            )
        await (cached.response if cached else self._app)(scope, receive, send)


def get_cache_key(scope: Scope) -> Hashable:
    """Return the request's method, path and credentials."""
    headers = (header for header in scope["headers"] if header[0] in _CREDENTIAL_HEADERS)
    return scope["method"], scope["path"], *headers
