"""The routes of the Open Inference Protocol."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response

from service.api.authentication import IDENTITY_HEADERS, Customer, authorize_top_k
from service.api.dependencies import HealthDep, ModelDep, PipelineDep, SettingsDep, get_container
from service.api.open_inference.body import read_inference_body
from service.api.open_inference.response import build_response
from service.api.request_context import admit_request
from service.errors import CheckOnlyError, NotFoundError
from service.pipeline import raise_first_error
from service.schemas.open_inference import INPUT, JSON_LENGTH, OUTPUT

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

_INFER_OPENAPI = {
    "parameters": IDENTITY_HEADERS,
    "requestBody": {"required": True, "content": {"application/json": {"schema": {}}}},
}


async def _validate_model_name(request: Request, model: str) -> str:
    """Return `model`, or raise NotFoundError if it or the path's version is not served."""
    container = get_container(request)
    if not container.classifier:
        raise CheckOnlyError
    if model not in ("default", container.model.name):
        raise NotFoundError("model_not_found", f"Model {model!r} not found. Use `default`.")
    requested_version = request.path_params.get("version", container.model.version)
    if requested_version != container.model.version:
        raise NotFoundError("model_not_found", f"The model has no version {requested_version!r}.")
    return model


async def _declare_version(version: str) -> None:
    """Declare the path parameter for OpenAPI. `_validate_model_name` checks it."""


async def _require_ready(health: HealthDep) -> None:
    await health.check_ready()


_ModelName = Annotated[str, Depends(_validate_model_name)]
_Endpoint = Callable[..., Any]


def _add_model_routes(
    method: str,
    suffix: str,
    name: str,
    *dependencies: _Endpoint,
    openapi_extra: dict[str, Any] | None = None,
) -> Callable[[_Endpoint], _Endpoint]:
    """Return a decorator that adds a route for the model, and one for a version of it."""

    def decorate(endpoint: _Endpoint) -> _Endpoint:
        for infix, extra in (("", ()), ("/versions/{version}", (_declare_version,))):
            router.add_api_route(
                f"/models/{{model}}{infix}{suffix}",
                endpoint,
                name=name,
                methods=[method],
                dependencies=[Depends(each) for each in (*dependencies, *extra)],
                openapi_extra=openapi_extra,
            )
        return endpoint

    return decorate


@router.get("", name="server_metadata")
async def get_server_metadata() -> dict[str, Any]:
    extensions = ["binary_tensor_data", "classification"]
    return {"name": "probewall", "version": version("probewall"), "extensions": extensions}


@router.get("/health/live", name="live")
async def check_server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready", name="ready", dependencies=[Depends(_require_ready)])
async def check_server_ready() -> dict[str, bool]:
    return {"ready": True}


@_add_model_routes("GET", "/ready", "model_ready", _require_ready)
async def check_model_ready(name: _ModelName) -> dict[str, Any]:
    return {"name": name, "ready": True}


@_add_model_routes("GET", "", "model_metadata")
async def get_model_metadata(metadata: ModelDep, _: Customer, name: _ModelName) -> dict[str, Any]:
    """The input may also be UINT8 or FP32, of shape [-1, height, width, 3]."""
    return {
        "name": name,
        "versions": [metadata.version],
        "platform": "probewall",
        "inputs": [{"name": INPUT, "datatype": "BYTES", "shape": [-1]}],
        "outputs": [{"name": OUTPUT, "datatype": "FP32", "shape": [-1, len(metadata.labels)]}],
    }


@_add_model_routes("POST", "/infer", "infer", openapi_extra=_INFER_OPENAPI)
async def run_inference(
    request: Request,
    pipeline: PipelineDep,
    metadata: ModelDep,
    settings: SettingsDep,
    account: Customer,
    name: _ModelName,
    json_length: Annotated[int | None, Header(alias=JSON_LENGTH, ge=0)] = None,
) -> Response:
    """Classify the images of the input `image`. If one fails, so does the request."""
    encoding = request.headers.get("content-encoding", "identity")
    async with admit_request(request, account) as context:
        arguments = (
            context.body,
            encoding,
            json_length,
            metadata.preprocessing,
            settings,
            context.memory,
        )
        uploads, options = await context.submit_if_connected(
            partial(read_inference_body, *arguments)
        )
        top_k = authorize_top_k(options.classification or account.max_top_k, account)
        results = raise_first_error(await pipeline.classify_batch(context, uploads, top_k))
        build = partial(build_response, results, options, name, metadata)
        # A single result is encoded faster than it could be queued.
        return build() if len(results) == 1 else await context.submit_if_connected(build)
