"""The admin API."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from service.api.authentication import require_admin_token
from service.api.dependencies import AdminDep
from service.api.request_body import describe_json_body, inject_json_body
from service.schemas.admin_requests import (
    AccountListQuery,
    AuditedRequest,
    AuditListQuery,
    BanListQuery,
    ExpiryRequest,
    Grants,
    KeyRotationRequest,
    ModeChangeRequest,
    NewAccount,
    UsageListQuery,
)
from service.schemas.admin_responses import (
    AccountView,
    AuditView,
    BanDetails,
    BanView,
    Credentials,
    KeyView,
    ModeView,
    NewKey,
    Page,
    UsageView,
)

router = APIRouter(prefix="/admin/v1", tags=["admin"], dependencies=[Depends(require_admin_token)])

_NewAccountBody = Annotated[NewAccount, inject_json_body(NewAccount)]
_GrantsBody = Annotated[Grants, inject_json_body(Grants)]
_KeyRotationBody = Annotated[KeyRotationRequest, inject_json_body(KeyRotationRequest)]
_ExpiryBody = Annotated[ExpiryRequest, inject_json_body(ExpiryRequest)]
_ModeChangeBody = Annotated[ModeChangeRequest, inject_json_body(ModeChangeRequest)]
_NoteQuery = Annotated[AuditedRequest, Query()]


@router.post(
    "/accounts",
    name="create_account",
    status_code=201,
    openapi_extra=describe_json_body(NewAccount),
)
def create_account(body: _NewAccountBody, admin: AdminDep) -> Credentials:
    """Create an account. The key is shown only here."""
    return admin.accounts.create(body.name, body)


@router.get("/accounts", name="list_accounts")
def list_accounts(
    query: Annotated[AccountListQuery, Query()], admin: AdminDep
) -> Page[AccountView]:
    return admin.accounts.list_page(query)


@router.get("/accounts/{id}", name="get_account")
def get_account(id: str, admin: AdminDep) -> AccountView:
    return admin.accounts.get(id)


@router.patch("/accounts/{id}", name="grant", openapi_extra=describe_json_body(Grants))
def update_grants(id: str, body: _GrantsBody, admin: AdminDep) -> AccountView:
    """Change the fields that are named. Null restores the default."""
    return admin.accounts.update_grants(id, body)


@router.delete("/accounts/{id}", name="erase", status_code=204)
def erase_account(id: str, admin: AdminDep) -> None:
    """Permanently delete the account with its keys, its bans and its history."""
    admin.accounts.erase(id)


@router.get("/accounts/{id}/keys", name="list_keys")
def list_keys(id: str, admin: AdminDep) -> Page[KeyView]:
    return admin.accounts.list_keys(id)


@router.post(
    "/accounts/{id}/keys",
    name="rotate_key",
    status_code=201,
    openapi_extra=describe_json_body(KeyRotationRequest),
)
def rotate_key(id: str, body: _KeyRotationBody, admin: AdminDep) -> NewKey:
    """Issue a new key, which is shown only here. The others expire after `grace_seconds`."""
    return admin.accounts.rotate_key(id, body)


@router.delete("/accounts/{id}/keys/{key_id}", name="revoke_key", status_code=204)
def revoke_key(id: str, key_id: str, admin: AdminDep) -> None:
    admin.accounts.revoke_key(id, key_id)


@router.post(
    "/accounts/{id}/ban",
    name="ban",
    status_code=201,
    openapi_extra=describe_json_body(ExpiryRequest),
)
def create_ban(id: str, body: _ExpiryBody, admin: AdminDep) -> BanView:
    """Ban the account. This replaces any other ban, and any allowlist entry."""
    return admin.bans.create(id, body)


@router.delete("/accounts/{id}/ban", name="lift_ban")
def lift_ban(id: str, query: _NoteQuery, admin: AdminDep) -> AccountView:
    """Lift the account's ban. It starts again with an empty history."""
    return admin.bans.lift(id, query)


@router.put(
    "/accounts/{id}/allowlist", name="allowlist", openapi_extra=describe_json_body(ExpiryRequest)
)
def add_to_allowlist(id: str, body: _ExpiryBody, admin: AdminDep) -> AccountView:
    """Lift any ban, and exempt the account from the detector."""
    return admin.bans.add_to_allowlist(id, body)


@router.delete("/accounts/{id}/allowlist", name="unlist")
def remove_from_allowlist(id: str, query: _NoteQuery, admin: AdminDep) -> AccountView:
    return admin.bans.remove_from_allowlist(id, query)


@router.get("/bans", name="list_bans")
def list_bans(query: Annotated[BanListQuery, Query()], admin: AdminDep) -> Page[BanView]:
    return admin.bans.list_page(query)


@router.get("/bans/{reference}", name="get_ban")
def get_ban(reference: str, admin: AdminDep) -> BanDetails:
    """Return a ban, with its evidence and the other accounts of its campaign."""
    return admin.bans.get_details(reference)


@router.get("/usage", name="usage")
def list_usage(query: Annotated[UsageListQuery, Query()], admin: AdminDep) -> Page[UsageView]:
    """List the images served and refused, for each account that sent any in the period."""
    return admin.accounts.list_usage(query)


@router.get("/audit", name="audit")
def list_audit_entries(
    query: Annotated[AuditListQuery, Query()], admin: AdminDep
) -> Page[AuditView]:
    return admin.system.list_audit_entries(query)


@router.get("/mode", name="get_mode")
def get_mode(admin: AdminDep) -> ModeView:
    return admin.system.get_mode()


@router.put("/mode", name="switch_mode", openapi_extra=describe_json_body(ModeChangeRequest))
def set_mode(body: _ModeChangeBody, admin: AdminDep) -> ModeView:
    """Switch every replica at once. Accounts with a mode of their own keep it."""
    return admin.system.set_mode(body)
