"""The routes that take images, and the description of the model."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Request, Response

from service.api.authentication import IDENTITY_HEADERS, Customer, GatewayAccount, authorize_top_k
from service.api.dependencies import ModelDep, PipelineDep, SettingsDep
from service.api.request_context import admit_request, parse_batch, parse_uploads
from service.errors import ApiError, BannedError, ForbiddenError
from service.pipeline import raise_first_error
from service.schemas.predictions import (
    BatchResponse,
    CheckResponse,
    ClassificationResult,
    ModelInfo,
    PreprocessingInfo,
)

router = APIRouter(prefix="/v1", tags=["classify"])

TopK = Annotated[
    int | None, Query(ge=1, description="Scores to return: 5, or the account's limit if lower.")
]
_FILE_SCHEMA = {"type": "string", "format": "binary"}


def _describe_image_body(form_file_schema: dict[str, Any]) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that takes images."""

    def describe_object(name: str, schema: dict[str, Any]) -> dict[str, Any]:
        return {"schema": {"type": "object", "required": [name], "properties": {name: schema}}}

    content = {
        "multipart/form-data": describe_object("file", form_file_schema),
        "application/octet-stream": {"schema": _FILE_SCHEMA},
        "application/x-npy": {"schema": _FILE_SCHEMA},
        "application/json": describe_object("image", {"type": "string"}),
    }
    return {"parameters": IDENTITY_HEADERS, "requestBody": {"required": True, "content": content}}


@router.post(
    "/classify",
    name="classify",
    response_model=ClassificationResult,
    openapi_extra=_describe_image_body(_FILE_SCHEMA),
)
async def classify_image(
    request: Request, pipeline: PipelineDep, account: Customer, top_k: TopK = None
) -> Response:
    """Classify one image: a file, a form, base64 in JSON, or an array at the model's input size."""
    top_k = authorize_top_k(top_k, account)
    async with admit_request(request, account) as context:
        result = await pipeline.classify(
            context, lambda: parse_uploads(request, context, 1)[0], top_k
        )
    return Response(msgspec.json.encode(result), media_type="application/json")


@router.post(
    "/classify/batch",
    name="classify_batch",
    response_model=BatchResponse,
    openapi_extra=_describe_image_body({"type": "array", "items": _FILE_SCHEMA}),
)
async def classify_batch(
    request: Request, pipeline: PipelineDep, account: Customer, top_k: TopK = None
) -> Response:
    """Classify several files or one NxHxWx3 array. Each image gets its own result or error."""
    top_k = authorize_top_k(top_k, account)
    async with admit_request(request, account) as context:
        results = await pipeline.classify_batch(context, await parse_batch(request, context), top_k)
        items = [each.to_json() if isinstance(each, ApiError) else each for each in results]
        content = await context.submit_if_connected(lambda: msgspec.json.encode({"results": items}))
    return Response(content, media_type="application/json")


@router.post("/check", name="check", openapi_extra=_describe_image_body(_FILE_SCHEMA))
async def check_images(
    request: Request, pipeline: PipelineDep, account: GatewayAccount
) -> CheckResponse:
    """Run only the detector on a request's images, and return the most severe action."""
    if account.ban_reference:
        return CheckResponse(action="ban")
    try:
        async with admit_request(request, account) as context:
            results = await pipeline.check_batch(context, await parse_batch(request, context))
            verdicts = raise_first_error(results)
    except ForbiddenError as error:
        return CheckResponse(action="ban" if isinstance(error, BannedError) else "refuse")
    # `watch` tells the gateway to round scores, from which the account may be exempt.
    is_watched = account.rounding and any(verdict.action == "watch" for verdict in verdicts)
    return CheckResponse(action="watch" if is_watched else "allow")


@router.get("/model", name="model")
async def describe_model(metadata: ModelDep, settings: SettingsDep, account: Customer) -> ModelInfo:
    """Describe the model, and this account's limits. Sizes are height, then width."""
    return ModelInfo(
        name=metadata.name,
        version=metadata.version,
        precision=settings.precision,
        activation=metadata.activation,
        input_size=(metadata.preprocessing.height, metadata.preprocessing.width),
        preprocessing=PreprocessingInfo.model_validate(
            metadata.preprocessing, from_attributes=True
        ),
        labels=metadata.labels,
        max_top_k=account.max_top_k,
        max_batch=settings.max_batch,
        end_users=account.end_users,
    )
