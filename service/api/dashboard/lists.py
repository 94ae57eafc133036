"""The lists of accounts, bans and audit entries, as pages and as CSV."""

from collections.abc import Callable
from typing import Any, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from service.admin.csv_export import iterate_csv_chunks
from service.admin.pagination import iterate_items
from service.api.dashboard.access import SessionAdmin, parse_form
from service.api.dashboard.rendering import SECURITY_HEADERS, redirect_to, render_page
from service.schemas.admin_requests import (
    AccountListQuery,
    AuditListQuery,
    BanListQuery,
    ListQuery,
    find_ban_reference,
)
from service.schemas.admin_responses import AccountView, AuditAction, AuditView, BanView, Page

router = APIRouter()

_DEFAULT_PAGE_SIZE = "50"


@router.get("/accounts")
def list_accounts(request: Request, admin: SessionAdmin) -> Response:
    return render_list(request, "accounts", AccountListQuery, admin.accounts.list_page, AccountView)


@router.get("/bans")
def list_bans(request: Request, admin: SessionAdmin) -> Response:
    return render_list(request, "bans", BanListQuery, admin.bans.list_page, BanView)


@router.get("/audit")
def list_audit_entries(request: Request, admin: SessionAdmin) -> Response:
    fetch_page, actions = admin.system.list_audit_entries, get_args(AuditAction)
    return render_list(request, "audit", AuditListQuery, fetch_page, AuditView, actions=actions)


@router.get("/search")
def redirect_search(request: Request, _: SessionAdmin) -> Response:
    text = parse_form(ListQuery, dict(request.query_params)).q
    reference = find_ban_reference(text)
    return redirect_to(f"/bans/{reference}") if reference else redirect_to("/accounts", q=text)


def render_list[Query: ListQuery](
    request: Request,
    template: str,
    query_type: type[Query],
    fetch_page: Callable[[Query], Page[Any]],
    item_type: type[BaseModel],
    status: int = 200,
    **variables: object,
) -> Response:
    """Render one page of the list that the URL's parameters select, or with `format=csv` all."""
    query = parse_form(query_type, {"limit": _DEFAULT_PAGE_SIZE, **request.query_params})
    if request.query_params.get("format") == "csv":
        headers = SECURITY_HEADERS | {
            "Content-Disposition": f'attachment; filename="{template}.csv"'
        }
        chunks = iterate_csv_chunks(list(item_type.model_fields), iterate_items(fetch_page, query))
        return StreamingResponse(chunks, headers=headers, media_type="text/csv")
    filters = urlencode(query.model_dump(exclude={"cursor", "limit"}, exclude_defaults=True))
    page = fetch_page(query)
    return render_page(
        request, template, status, query=query, page=page, filters=filters, **variables
    )
