"""Gives each request an id, a log line and metrics."""

import logging
import re
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.observability import json_logging, metrics

logger = logging.getLogger("service.requests")

_ID_HEADER = b"x-request-id"
_VALID_ID = re.compile(rb"[\w.:=-]{1,128}")
_POLLED_ROUTES = ("/healthz", "/readyz", "/metrics", "/dashboard", "/dashboard/bans")
"""Their successful requests are not logged."""
CACHED_BAN_ROUTE = "repeated refusal"
"""The route label, and the scope key, of a response from the ban cache. Those are not logged."""


def add_request_logging(app: ASGIApp) -> ASGIApp:
    """Return `app` wrapped in the middleware."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await app(scope, receive, send)
            return
        client_id = next((value for name, value in scope["headers"] if name == _ID_HEADER), b"")
        request_id = client_id if _VALID_ID.fullmatch(client_id) else secrets.token_hex(8).encode()
        fields = json_logging.start_request_context(request_id.decode())
        start_time, status = time.perf_counter(), 500

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message = {**message, "headers": [*message["headers"], (_ID_HEADER, request_id)]}
            await send(message)

        try:
            await app(scope, receive, send_with_id)
        finally:
            seconds, route = time.perf_counter() - start_time, _get_route_label(scope)
            metrics.REQUESTS.labels(route, status).inc()
            if status < 400:
                metrics.REQUEST_SECONDS.labels(route).observe(seconds)
            if route != CACHED_BAN_ROUTE and (status >= 400 or route not in _POLLED_ROUTES):
                fields.update(route=route, status=status, ms=round(1000 * seconds, 1))
                logger.info("%s %s %d", scope["method"], route, status)

    return handle_request


def _get_route_label(scope: Scope) -> str:
    """Return the route's template. The path itself is untrusted, and unbounded as a label."""
    if CACHED_BAN_ROUTE in scope:
        return CACHED_BAN_ROUTE
    return str(scope["route"].path) if "route" in scope else "other"
