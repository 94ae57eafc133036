"""The FastAPI application, and the handler that turns every exception into a response."""

import logging
import traceback
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from defense import HistoryUnavailableError
from service.api import dashboard
from service.api.ban_middleware import BanCacheMiddleware, CachedBan, get_cache_key
from service.api.dependencies import get_container
from service.api.open_inference import routes as open_inference
from service.api.request_body import create_validation_error
from service.api.request_logging import add_request_logging
from service.api.routes import admin, classify, health, signup
from service.container import ServiceContainer
from service.db.database import SQL_OUTAGES
from service.errors import ApiError, BannedError, UnavailableError
from service.observability import json_logging, metrics
from service.schemas.predictions import ErrorResponse

logger = logging.getLogger(__name__)

_OUTAGES = (HistoryUnavailableError, *SQL_OUTAGES)


def create_app(container: ServiceContainer) -> ASGIApp:
    """Return the ASGI application. It closes `container` at shutdown."""

    @asynccontextmanager
    async def close_at_shutdown(_: FastAPI) -> AsyncIterator[None]:
        yield
        container.close()

    app = FastAPIOffline(
        title="probewall",
        summary="Image classification that bans accounts which probe the model.",
        version=version("probewall"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=close_at_shutdown,
        responses={status: {"model": ErrorResponse} for status in ("4XX", "5XX")},
    )
    app.state.container = container
    app.add_middleware(BanCacheMiddleware, container.ban_response_cache, container.admitter)
    for module in (classify, open_inference, signup, admin, health):
        app.include_router(module.router)
    app.include_router(dashboard.router, include_in_schema=False)
    for error_type in (ApiError, RequestValidationError, HTTPException, *_OUTAGES, Exception):
        app.add_exception_handler(error_type, _handle_error)
    return add_request_logging(app)


async def _handle_error(request: Request, error: Exception) -> Response:
    status, body, headers = _describe_error(error)
    if isinstance(error, ApiError):
        # Its frames hold the request's body, in a cycle that would outlive the memory's lease.
        traceback.clear_frames(error.__traceback__)
    json_logging.add_request_fields(code=body["code"])
    metrics.ERRORS.labels(body["code"]).inc()
    if request.scope["path"].startswith(dashboard.PREFIX):
        return dashboard.render_error_page(request, status, str(body["error"]))
    response = JSONResponse(body, status, headers)
    if isinstance(error, BannedError):
        cached = CachedBan(response, error.billing_account_id)
        get_container(request).ban_response_cache.put(get_cache_key(request.scope), cached)
    return response


def _describe_error(
    error: Exception,
) -> tuple[int, Mapping[str, str | None], Mapping[str, str] | None]:
    """Return the response's status, JSON body and headers."""
    if isinstance(error, RequestValidationError):
        error = create_validation_error(error.errors())
    elif isinstance(error, _OUTAGES):
        logger.warning("A store is unavailable: %s", error)
        store = "history" if isinstance(error, HistoryUnavailableError) else "database"
        error = UnavailableError(f"{store}_unavailable", f"The {store} store is unavailable.")
    if isinstance(error, ApiError):
        return error.status, error.to_json(), error.headers
    http_error = error if isinstance(error, HTTPException) else HTTPException(500)
    status = HTTPStatus(http_error.status_code)
    body = {"error": f"{status.description}.", "code": status.name.lower()}
    return status, body, http_error.headers
