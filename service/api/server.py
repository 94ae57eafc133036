"""Runs the app on uvicorn."""

import socket
from functools import partial

import uvicorn

from service.api.app import create_app
from service.api.http_protocol import KEEP_ALIVE_SECONDS, LimitedProtocol
from service.api.trusted_proxies import TrustedProxies
from service.container import ServiceContainer

_GRACEFUL_SHUTDOWN_SECONDS = 25
_PROXY_RESOLUTION_INTERVAL_SECONDS = 5


def run_server(container: ServiceContainer, listener: socket.socket) -> None:
    """Serve on `listener` until SIGTERM or SIGINT, and then drain."""
    settings = container.settings
    proxies = TrustedProxies(settings.trusted_proxies)
    container.scheduler.schedule(_PROXY_RESOLUTION_INTERVAL_SECONDS, proxies.resolve_names)
    config = uvicorn.Config(
        proxies.wrap(create_app(container)),
        http=partial(LimitedProtocol, settings.stall_seconds),  # type: ignore[arg-type]
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        reset_contextvars=True,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=_GRACEFUL_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    container.health.is_draining = lambda: server.should_exit
    server.run([listener])
