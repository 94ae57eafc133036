"""Login with the admin token, and logout."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from service.api.dashboard.access import FormFields, VerifiedForm, read_same_origin_form
from service.api.dashboard.rendering import PREFIX, SESSION_COOKIE, redirect_to, render_page
from service.api.dependencies import OperatorAccessDep

router = APIRouter()


@router.get("/login")
def show_login(request: Request, next: str = "") -> Response:
    return render_page(request, "login", next=next)


@router.post("/login")
def log_in(
    request: Request,
    access: OperatorAccessDep,
    fields: Annotated[FormFields, Depends(read_same_origin_form)],
) -> Response:
    next_path = fields.get("next", "")
    if not (cookie := access.log_in(fields.get("token", "").strip())):
        return render_page(request, "login", 403, next=next_path, error="Invalid admin token.")
    is_local = next_path.startswith(("/", "?")) and ".." not in next_path
    response = redirect_to(next_path if is_local else "")
    # Behind a proxy that terminates TLS the scheme is http, but the browser's Origin is not.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    max_age = int(access.session_lifetime.total_seconds())
    response.set_cookie(SESSION_COOKIE, cookie, max_age, path=PREFIX, secure=secure, httponly=True)
    return response


@router.post("/logout")
def log_out(request: Request, access: OperatorAccessDep, _: VerifiedForm) -> Response:
    access.log_out(request.cookies[SESSION_COOKIE])
    response = redirect_to("/login")
    response.delete_cookie(SESSION_COOKIE, PREFIX)
    return response
