"""Connects an HTTP request with images to admission."""

from contextlib import AbstractAsyncContextManager
from functools import partial

from fastapi import Request

from service.admission.request_admitter import RequestContext
from service.api.dependencies import get_container
from service.api.http_protocol import IS_DISCONNECTED
from service.api.image_body import split_body
from service.api.request_body import read_body
from service.images.uploads import Upload
from service.schemas.account import Account
from service.settings import MIB


def admit_request(
    request: Request, account: Account
) -> AbstractAsyncContextManager[RequestContext]:
    """Admit `request` and read its body, as `RequestAdmitter.admit` describes."""
    container = get_container(request)
    settings = container.settings
    read = partial(read_body, request, settings.max_body_mb * MIB, settings.body_timeout_seconds)
    return container.admitter.admit(account, read, request.scope[IS_DISCONNECTED])


def parse_uploads(request: Request, context: RequestContext, max_images: int) -> list[Upload]:
    """Return the images in the body. It blocks, so call it on a worker thread."""
    content_type = request.headers.get("content-type", "")
    preprocessing = get_container(request).model.preprocessing
    return split_body(context.body, content_type, preprocessing, max_images, context.memory)


async def parse_batch(request: Request, context: RequestContext) -> list[Upload]:
    """Run `parse_uploads` on a worker thread, with the limit of PROBEWALL_MAX_BATCH."""
    max_images = get_container(request).settings.max_batch
    return await context.submit_if_connected(partial(parse_uploads, request, context, max_images))
