"""A client for the service's public HTTP API."""

import time
from collections.abc import Callable
from typing import Any, Protocol

import httpx
import msgspec

from attack_client.errors import AttackAbortedError, AttackError
from attack_client.program import FloatArray
from attack_client.query_encoding import QueryFormat, encode_arrays, encode_file

ACCOUNT_BANNED = "account_banned"
QUERY_REFUSED = "query_refused"
_RETRYABLE_STATUS_CODES = (429, 503)


class Preprocessing(msgspec.Struct):
    resize: tuple[int, int]


class ModelMetadata(msgspec.Struct):
    """The response of `GET /v1/model`."""

    name: str
    input_size: tuple[int, int]
    preprocessing: Preprocessing
    labels: list[str]
    max_top_k: int
    max_batch: int


class Prediction(msgspec.Struct, gc=False):
    index: int
    score: float


class QueryResult(msgspec.Struct):
    """The predictions for one image, or an error if `code` is set."""

    predictions: list[Prediction] = []
    scores_rounded: bool = False
    code: str = ""
    error: str = ""


class _BatchResponse(msgspec.Struct):
    results: list[QueryResult]


class _SignupResponse(msgspec.Struct):
    api_key: str


class KeyRejectedError(Exception):
    """The key is unknown or was already banned, so the detector did not see the request."""


class ServiceApi(Protocol):
    """The service's public API, over HTTP or in process.

    Every method raises `KeyRejectedError` if its key is unknown or banned, and
    `AttackAbortedError` on any other failure.
    """

    def create_account(self, name: str) -> str:
        """Sign up as `name`, and return the API key."""

    def get_model_metadata(self, api_key: str) -> ModelMetadata:
        """Return the served model's metadata, with the limits of `api_key`."""

    def classify_batch(
        self,
        api_key: str,
        images: FloatArray,
        query_format: QueryFormat,
        model: ModelMetadata,
        top_k: int,
    ) -> list[QueryResult]:
        """Send NxHxWx3 `images` in -1..1 as one request, and return the results in order."""


class ApiClient:
    """A `ServiceApi` over HTTP that retries 429 and 503 responses according to Retry-After.

    Args:
        http_client: Has the service's base URL.
        max_wait_seconds: The maximum total retry delay per request.
        sleep: Blocks for a number of seconds.
    """

    def __init__(
        self,
        http_client: httpx.Client,
        max_wait_seconds: float,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._http_client = http_client
        self._max_wait_seconds = max_wait_seconds
        self._sleep = sleep

    def create_account(self, name: str) -> str:
        body = {"name": name}
        return self._request_json(_SignupResponse, "POST", "/v1/accounts", json=body).api_key

    def get_model_metadata(self, api_key: str) -> ModelMetadata:
        return self._request_json(ModelMetadata, "GET", "/v1/model", api_key)

    def classify_batch(
        self,
        api_key: str,
        images: FloatArray,
        query_format: QueryFormat,
        model: ModelMetadata,
        top_k: int,
    ) -> list[QueryResult]:
        body: dict[str, Any]
        if query_format in (QueryFormat.FLOAT, QueryFormat.UINT8):
            body = {"content": encode_arrays(images, query_format)}
        else:
            resize = model.preprocessing.resize
            files = (encode_file(image, query_format, resize) for image in images)
            body = {"files": [("file", (f"query.{query_format}", file)) for file in files]}
        path = f"/v1/classify/batch?top_k={top_k}"
        return self._request_json(_BatchResponse, "POST", path, api_key, **body).results

    def _request_json[T](
        self, response_type: type[T], method: str, path: str, api_key: str = "", **body: Any
    ) -> T:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        response = self._send_with_retries(method, path, headers, body)
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=response_type)
            failure = msgspec.json.decode(response.content, type=QueryResult)
        except msgspec.DecodeError:
            raise AttackAbortedError(
                f"{response.url} returned status {response.status_code} with a body that is not "
                "a probewall response."
            ) from None
        if api_key and (failure.code == ACCOUNT_BANNED or response.status_code == 401):
            raise KeyRejectedError(failure.error)
        raise AttackAbortedError(
            f"{response.url} returned status {response.status_code}. {failure.error}"
        )

    def _send_with_retries(
        self, method: str, path: str, headers: dict[str, str], body: dict[str, Any]
    ) -> httpx.Response:
        total_delay_seconds = 0
        while True:
            try:
                response = self._http_client.request(method, path, headers=headers, **body)
            except httpx.HTTPError as error:
                raise AttackAbortedError(
                    f"Request to {self._http_client.base_url} failed: {error}"
                ) from error
            if response.status_code not in _RETRYABLE_STATUS_CODES:
                return response
            retry_after = response.headers.get("Retry-After", "")
            delay_seconds = max(1, int(retry_after)) if retry_after.isdecimal() else 1
            total_delay_seconds += delay_seconds
            if total_delay_seconds > self._max_wait_seconds:
                raise AttackAbortedError(
                    f"{response.url} returned status {response.status_code}, and a retry after "
                    f"{delay_seconds} seconds would exceed --max-wait ({self._max_wait_seconds}). "
                    f"{response.text[:200]}"
                )
            self._sleep(delay_seconds)


def create_http_client(url: str) -> httpx.Client:
    """Return a client with `url` as its base URL.

    Raises:
        AttackError: `url` is not a valid HTTP or HTTPS URL.
    """
    if not url.startswith(("http://", "https://")):
        raise AttackError(f"Expected a URL that starts with http:// or https://, got {url}")
    try:
        return httpx.Client(base_url=url, timeout=httpx.Timeout(300, connect=10))
    except httpx.InvalidURL as error:
        raise AttackError(f"Invalid URL {url}: {error}") from error
