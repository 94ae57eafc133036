"""Takes the client's address from X-Forwarded-For, for requests from the trusted proxies."""

import ipaddress
import logging
import socket
from typing import Any

from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

logger = logging.getLogger(__name__)


class TrustedProxies:
    """uvicorn's middleware matches addresses only, so host names are resolved for it."""

    def __init__(self, setting: str) -> None:
        self._entries = [entry.strip() for entry in setting.split(",") if entry.strip()]
        self._unresolved_names: set[str] = set()
        self._addresses: list[str] = []
        self.resolve_names()

    def resolve_names(self) -> None:
        """Call it periodically: a container's address changes when it restarts."""
        addresses = [address for entry in self._entries for address in self._resolve(entry)]
        if addresses != self._addresses:
            self._addresses = addresses

    def wrap(self, app: Any) -> Any:
        """Return the ASGI `app` behind the middleware."""
        addresses = self._addresses
        middleware = ProxyHeadersMiddleware(app, addresses)

        async def call(scope: Any, receive: Any, send: Any) -> None:
            nonlocal addresses, middleware
            if addresses is not self._addresses:
                addresses = self._addresses
                middleware = ProxyHeadersMiddleware(app, addresses)
            if client := scope.get("client"):  # A dual-stack socket reports IPv4 peers as mapped.
                scope["client"] = (client[0].removeprefix("::ffff:"), client[1])
            await middleware(scope, receive, send)

        return call if self._entries else app

    def _resolve(self, entry: str) -> list[str]:
        if entry == "*":
            return [entry]
        try:
            return [str(ipaddress.ip_network(entry, strict=False))]
        except ValueError:
            pass
        try:
            results = socket.getaddrinfo(entry, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            if entry not in self._unresolved_names:  # The proxy may start after this server.
                logger.warning("The trusted proxy %s does not resolve yet: %s", entry, error)
            self._unresolved_names.add(entry)
            return []
        self._unresolved_names.discard(entry)
        return sorted({str(address[0]) for *_, address in results})
