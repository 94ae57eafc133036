"""uvicorn's HTTP/1.1 protocol, with limits on what a connection may do outside the app."""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

IS_DISCONNECTED = "probewall.is_disconnected"
"""The key in the ASGI scope of a function that any thread may call."""
_MAX_HEADER_BYTES = 64 << 10
KEEP_ALIVE_SECONDS = 75
"""Longer than most load balancers' 60-second idle timeout, so that they close first."""


class LimitedProtocol(HttpToolsProtocol):
    """Closes a connection whose headers are slow or too large, or whose rejected body continues."""

    def __init__(self, stall_seconds: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._stall_seconds = stall_seconds
        self._timer: asyncio.TimerHandle | None = None
        self._in_body = False
        self._header_byte_count = 0
        """Consecutive bytes of headers or trailers."""
        self._is_disconnected = False
        self._head_without_upgrade = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._schedule_close(self._stall_seconds)

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_disconnected = True
        self._cancel_close()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._header_byte_count += len(data)
        self._feed_parser(data)
        if self._header_byte_count > _MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The headers are too large.")
        elif self._header_byte_count and not self._timer and self.cycle.response_complete:
            self._schedule_close(self._stall_seconds)

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT":
            self._head_without_upgrade = self._format_head_without_upgrade()
            return
        self.scope[IS_DISCONNECTED] = lambda: self._is_disconnected  # type: ignore[literal-required]
        self._in_body, self._header_byte_count = True, 0
        self._cancel_close()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_byte_count = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._head_without_upgrade:
            return
        self._in_body, self._header_byte_count = False, 0
        if self.cycle.response_complete:  # A refused body has ended, and the connection is idle.
            self._schedule_close(KEEP_ALIVE_SECONDS)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self._in_body and self.cycle.response_complete:
            self._schedule_close(self._stall_seconds)
        super().on_response_complete()

    def _feed_parser(self, data: bytes | memoryview) -> None:
        """Replaces uvicorn's `data_received`, to decline upgrades as RFC 9110, 7.8 allows.

        httptools skips the body of a request that offers one, such as `Upgrade: h2c`, so a new
        parser reads the request again without that header.
        """
        self._unset_keepalive_if_required()
        while data and self.parser:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                head, self._head_without_upgrade = self._head_without_upgrade, b""
                if not head:
                    self.send_400_response("CONNECT is not supported.")
                    return
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn.
                data = head + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self.send_400_response("Invalid HTTP request received.")
                return

    def _format_head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"\r\n"])

    def _schedule_close(self, seconds: float) -> None:
        self._cancel_close()
        self._timer = self.loop.call_later(seconds, self.transport.close)

    def _cancel_close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
