"""An account's page, and the forms that change an account."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from service.admin.facade import Admin
from service.api.dashboard.access import SessionAdmin, VerifiedForm, parse_form
from service.api.dashboard.lists import render_list
from service.api.dashboard.rendering import redirect_to, render_page
from service.errors import ApiError
from service.schemas.admin_requests import (
    AccountListQuery,
    AuditedRequest,
    ExpiryRequest,
    Grants,
    KeyRotationRequest,
    NewAccount,
    find_ban_reference,
)
from service.schemas.admin_responses import AccountView
from service.schemas.clock import now

router = APIRouter()


@router.post("/accounts")
def create_account(request: Request, admin: SessionAdmin, fields: VerifiedForm) -> Response:
    try:
        new_account = parse_form(NewAccount, fields)
        credentials = admin.accounts.create(new_account.name, new_account)
    except ApiError as error:
        source = (AccountListQuery, admin.accounts.list_page, AccountView)
        return render_list(
            request, "accounts", *source, error.status, error=str(error), submitted=fields
        )
    return _render_account(request, admin, credentials.id, 201, key=credentials.api_key)


@router.get("/accounts/{id}")
def show_account(id: str, request: Request, admin: SessionAdmin) -> Response:
    return _render_account(request, admin, id)


@router.post("/accounts/{id}/{action}")
def apply_action(
    id: str,
    action: Literal["ban", "lift", "allowlist", "unlist", "grant", "rotate", "revoke"],
    request: Request,
    admin: SessionAdmin,
    fields: VerifiedForm,
) -> Response:
    """On an error, the page is shown again with the submitted values."""
    ban_reference = find_ban_reference(fields.get("from_ban", ""))
    try:
        match action:
            case "ban":
                admin.bans.create(id, parse_form(ExpiryRequest, fields))
            case "lift":
                admin.bans.lift(id, parse_form(AuditedRequest, fields), ban_reference)
            case "allowlist":
                admin.bans.add_to_allowlist(id, parse_form(ExpiryRequest, fields))
            case "unlist":
                admin.bans.remove_from_allowlist(id, parse_form(AuditedRequest, fields))
            case "grant":
                admin.accounts.update_grants(id, parse_form(Grants, fields))
            case "revoke":
                admin.accounts.revoke_key(id, fields.get("key_id", ""))
            case "rotate":
                new_key = admin.accounts.rotate_key(id, parse_form(KeyRotationRequest, fields))
                return _render_account(request, admin, id, 201, key=new_key.api_key)
    except ApiError as error:
        submitted = {action: fields}
        return _render_account(
            request, admin, id, error.status, error=str(error), submitted=submitted
        )
    return redirect_to(
        f"/bans/{ban_reference}" if ban_reference else f"/accounts/{id}", done=action
    )


def _render_account(
    request: Request, admin: Admin, account_id: str, status: int = 200, **variables: object
) -> Response:
    summary = admin.accounts.get_summary(account_id)
    return render_page(
        request,
        "account",
        status,
        account=summary.account,
        keys=summary.keys,
        bans=summary.bans,
        entries=summary.audit_entries,
        usage=summary.usage,
        now=now(),
        **{"key": None} | variables,
    )
