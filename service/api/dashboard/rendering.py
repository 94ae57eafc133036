"""Renders templates, with autoescaping and a content security policy that allows only self."""

import hmac
from datetime import datetime
from pathlib import Path
from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

PREFIX = "/dashboard"
SESSION_COOKIE = "probewall_login"
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_SUCCESS_MESSAGES = {
    "ban": "The account is banned.",
    "lift": "The ban is lifted.",
    "allowlist": "The account is allowlisted, and exempt from the detector.",
    "unlist": "The account is no longer allowlisted.",
    "grant": "The policy is saved.",
    "revoke": "The key is revoked.",
    "mode": "The mode is switched on every replica.",
}

router = APIRouter()

_templates = Environment(
    loader=PackageLoader("service.api.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters["number"] = "{:,}".format
_templates.filters["utc"] = lambda time: f"{time:%Y-%m-%d %H:%M:%S}" if time else ""
_templates.filters["iso"] = datetime.isoformat


def render_page(
    request: Request, template: str, status: int = 200, **variables: object
) -> Response:
    common = {
        "path": request.scope["path"],
        "csrf": compute_csrf_token(request),
        "done": _SUCCESS_MESSAGES.get(request.query_params.get("done", "")),
        "error": None,
        "submitted": {},
    }
    html = _templates.get_template(f"{template}.html").render(common | variables)
    return HTMLResponse(html, status, SECURITY_HEADERS)


def redirect_to(path: str, **query: str) -> Response:
    return RedirectResponse(f"{PREFIX}{path}?{urlencode(query)}".rstrip("?"), 303, SECURITY_HEADERS)


def render_error_page(request: Request, status: int, message: str) -> Response:
    """For status 401, redirect to the login page instead, which then returns to this one."""
    if status != 401:
        return render_page(request, "error", status, message=message)
    query = request.scope["query_string"].decode(errors="replace")
    next_path = f"{request.scope['path']}?{query}".rstrip("?").removeprefix(PREFIX)
    return redirect_to(
        "/login", **({"next": next_path} if next_path and request.method == "GET" else {})
    )


def compute_csrf_token(request: Request) -> str:
    """Derive it from the session cookie, which another site cannot read."""
    cookie = request.cookies.get(SESSION_COOKIE, "")
    return hmac.new(cookie.encode(), b"csrf", "sha256").hexdigest()


@router.get("/static/{name}")
async def get_static_file(name: Literal["style.css", "live.js", "icon.svg"]) -> Response:
    headers = SECURITY_HEADERS | {"Cache-Control": "max-age=300"}
    return FileResponse(Path(__file__).with_name("static") / name, headers=headers)
