"""HTTP requests to the upstream server, with a deadline and a limit on the response size."""

import ssl
import time
from collections.abc import Mapping
from typing import NamedTuple

import httpx

from service.errors import UnavailableError
from service.settings import MIB, Settings

_MAX_RESPONSE_BYTES = 32 * MIB
_CLOSED_CONNECTION_ERRORS = (httpx.ReadError, httpx.RemoteProtocolError, httpx.WriteError)
_UNAVAILABLE_STATUS_CODES = (429, 502, 503, 504)
_ERROR_MESSAGES = {
    "upstream_unavailable": "The model server cannot be reached.",
    "upstream_timeout": "The request to the model server timed out.",
    "upstream_failed": "The model server failed to classify the image.",
}


class UpstreamError(UnavailableError):
    """Clients receive only the message for `code`. `detail` goes to the operator's log."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, _ERROR_MESSAGES[code])
        self.detail = detail

    @property
    def is_rejection(self) -> bool:
        """Whether the server failed the request or disconnected, as opposed to being down."""
        return self.code == "upstream_failed" or self.is_disconnect

    @property
    def is_disconnect(self) -> bool:
        return isinstance(self.__cause__, _CLOSED_CONNECTION_ERRORS)


class UpstreamResponse(NamedTuple):
    content: bytes
    headers: Mapping[str, str]


class UpstreamConnection:
    def __init__(self, url: str, settings: Settings) -> None:
        self._url = httpx.URL(url)
        self._timeout_seconds = settings.upstream_timeout_seconds
        token = settings.upstream_token
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {token.get_secret_value()}"} if token else {},
            timeout=self._timeout_seconds,
            # Idle connections expire before uvicorn's keep-alive timeout of five seconds.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=3),
            verify=ssl.create_default_context(),
            trust_env=False,
        )

    def send_request(
        self, path_suffix: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> UpstreamResponse:
        """Send an idempotent request, and retry it once if the connection closes.

        Args:
            path_suffix: Appended to the model's URL, such as "/infer".
            body: Sent with POST. Without it, the method is GET.

        Raises:
            UpstreamError: The request fails or times out, or the status is not 2xx.
        """
        try:
            return self._send_once(path_suffix, body, headers)
        except UpstreamError as error:
            # A server may close a pooled connection at any time, as uvicorn does after an error.
            if not error.is_disconnect:
                raise
        return self._send_once(path_suffix, body, headers)

    def _send_once(
        self, path_suffix: str, body: bytes | None, headers: Mapping[str, str] | None
    ) -> UpstreamResponse:
        url = self._url.copy_with(path=self._url.path.rstrip("/") + path_suffix)
        method, deadline = "POST" if body else "GET", time.monotonic() + self._timeout_seconds
        try:
            with self._client.stream(method, url, content=body, headers=headers) as response:
                content = bytearray()
                for chunk in response.iter_bytes():
                    content += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("The deadline passed while reading the response.")
                    if len(content) > _MAX_RESPONSE_BYTES:
                        detail = f"the response exceeds {_MAX_RESPONSE_BYTES} bytes"
                        raise UpstreamError("upstream_failed", detail)
        except httpx.TimeoutException:
            detail = f"the request timed out after {self._timeout_seconds:g} seconds"
            raise UpstreamError("upstream_timeout", detail) from None
        except httpx.HTTPError as error:
            detail = f"the server is unreachable: {error}"
            raise UpstreamError("upstream_unavailable", detail) from error
        if not response.is_success:
            status, excerpt = response.status_code, content[:300].decode(errors="replace")
            is_unavailable = status in _UNAVAILABLE_STATUS_CODES
            code = "upstream_unavailable" if is_unavailable else "upstream_failed"
            raise UpstreamError(code, f"the server returned status {status}: {excerpt!r}")
        return UpstreamResponse(bytes(content), response.headers)
