"""Reads request bodies within limits of size and time, and only after authentication."""

import asyncio
import codecs
import io
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from service.admission.capacity_pool import Lease
from service.api.dependencies import get_container
from service.errors import BadRequestError, InvalidInputError, RequestTimeoutError, TooLargeError

_MAX_JSON_BYTES = 16 << 10
_JSON_TIMEOUT_SECONDS = 10
_MIN_BYTES_PER_SECOND = 2000


async def read_body(
    request: Request, max_bytes: int, timeout_seconds: float, memory: Lease | None = None
) -> bytes:
    """Return the body. Each chunk is counted against `memory`, if that is given.

    Raises:
        TooLargeError: It exceeds `max_bytes`.
        RequestTimeoutError: It takes over `timeout_seconds`, stalls, or arrives too slowly.
        BadRequestError: The client disconnected.
    """
    too_large = TooLargeError("body_too_large", f"The body is over the limit of {max_bytes} bytes.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body, get_time = io.BytesIO(), asyncio.get_running_loop().time
    start_time, stall_seconds = get_time(), get_container(request).settings.stall_seconds
    try:
        async with asyncio.timeout(min(timeout_seconds, stall_seconds)) as timeout:
            async for chunk in request.stream():
                if body.tell() + len(chunk) > max_bytes:
                    raise too_large
                if chunk:
                    if memory:
                        memory.acquire(len(chunk))
                    body.write(chunk)
                    time_at_min_rate = start_time + body.tell() / _MIN_BYTES_PER_SECOND
                    stall_deadline = min(get_time(), time_at_min_rate) + stall_seconds
                    timeout.reschedule(min(start_time + timeout_seconds, stall_deadline))
    except TimeoutError:
        raise RequestTimeoutError(
            "body_too_slow",
            f"The body must arrive within {timeout_seconds:g} seconds, at {_MIN_BYTES_PER_SECOND} "
            f"bytes a second or more, with no pause of {stall_seconds:g} seconds.",
        ) from None
    except ClientDisconnect:
        raise BadRequestError("disconnected", "The connection closed during the body.") from None
    return body.getvalue()


async def read_json[Model: BaseModel](request: Request, model: type[Model]) -> Model:
    """Validate the body as `model`. Content-Type is ignored, so that a plain `curl -d` works."""
    body = await read_body(request, _MAX_JSON_BYTES, _JSON_TIMEOUT_SECONDS)
    try:
        return model.model_validate_json(body.removeprefix(codecs.BOM_UTF8) or b"{}")
    except ValidationError as error:
        raise create_validation_error(error.errors()) from None


def inject_json_body(model: type[BaseModel]) -> Any:
    """Return a FastAPI dependency on `read_json`."""

    async def read(request: Request) -> BaseModel:
        return await read_json(request, model)

    return Depends(read)


def describe_json_body(model: type[BaseModel]) -> dict[str, Any]:
    """Return the `openapi_extra` of a route whose body `read_json` reads."""
    content = {"application/json": {"schema": model.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


def create_validation_error(problems: Sequence[Mapping[str, Any]]) -> InvalidInputError:
    """`problems` are pydantic's error details."""
    causes = (f"{(problem['loc'] or ['body'])[-1]}: {problem['msg']}" for problem in problems)
    return InvalidInputError("invalid_request", f"The request is not valid. {'; '.join(causes)}.")
