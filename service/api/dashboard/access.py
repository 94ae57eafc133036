"""Session checks, CSRF protection and form parsing."""

import hmac
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError

from service.admin.facade import Admin
from service.api.dashboard.rendering import SESSION_COOKIE, compute_csrf_token
from service.api.dependencies import OperatorAccessDep, get_container
from service.api.request_body import create_validation_error, read_body
from service.errors import ForbiddenError, UnauthorizedError

_MAX_FORM_BYTES, _FORM_TIMEOUT_SECONDS = 32 << 10, 10

FormFields = dict[str, str]


async def _require_session(request: Request, access: OperatorAccessDep) -> Admin:
    cookie = request.cookies.get(SESSION_COOKIE)
    if not cookie or not await access.has_session(cookie):
        raise UnauthorizedError("Log in first.")
    return get_container(request).dashboard_admin


SessionAdmin = Annotated[Admin, Depends(_require_session)]
"""The use cases, for a request with a valid session."""


async def read_same_origin_form(request: Request) -> FormFields:
    """Return the form's fields, or raise ForbiddenError if Sec-Fetch-Site names another site."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise ForbiddenError("forged_form", "This form was sent from another site.")
    body = await read_body(request, _MAX_FORM_BYTES, _FORM_TIMEOUT_SECONDS)
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


async def _read_verified_form(request: Request, _: SessionAdmin) -> FormFields:
    fields = await read_same_origin_form(request)
    if not hmac.compare_digest(
        fields.pop("csrf", "").encode(), compute_csrf_token(request).encode()
    ):
        raise ForbiddenError("forged_form", "This form is from another session. Reload its page.")
    return fields


VerifiedForm = Annotated[FormFields, Depends(_read_verified_form)]
"""The fields of a form whose CSRF token matches the session."""


def parse_form[Model: BaseModel](model: type[Model], fields: FormFields) -> Model:
    """Validate `fields` as `model`, or raise InvalidInputError. A blank field means the default."""
    known = {name: fields[name].strip() for name in model.model_fields.keys() & fields.keys()}
    nulls = {name: None for name in known if model.model_fields[name].default is None}
    try:
        return model.model_validate(nulls | {name: text for name, text in known.items() if text})
    except ValidationError as error:
        raise create_validation_error(error.errors()) from None
