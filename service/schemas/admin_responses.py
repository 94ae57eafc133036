"""Responses to operators, in the admin API, the dashboard and the CLI."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel

from service.schemas.naming import set_schema_name
from service.schemas.policy import Mode, ProfileName

AccountStatus = Literal["active", "watched", "banned"]
StatusFilter = Literal["all", AccountStatus, "allowlisted"]
BanState = Literal["active", "shadow", "expired", "lifted"]
BanFilter = Literal["open", BanState, "all"]
"""`open` is `active` and `shadow`."""
Actor = Literal["detector", "api", "dashboard", "cli", "customer", "gateway", "server"]
AuditAction = Literal[
    "banned",
    "shadow_banned",
    "ban_lifted",
    "ban_expired",
    "watched",
    "refused",
    "allowlisted",
    "allowlist_removed",
    "account_created",
    "account_changed",
    "account_erased",
    "key_rotated",
    "key_revoked",
    "mode_switched",
    "calibrated",
    "logged_in",
    "webhook_failed",
]


class View(BaseModel, from_attributes=True):
    pass


class Page[Item](View):
    """Newest first. Pass `next` as `cursor` for the following page; it is null on the last."""

    items: list[Item]
    next: str | None

    @classmethod
    def from_rows(
        cls, rows: Sequence[Any], limit: int, get_cursor: Callable[[Any], object]
    ) -> Self:
        """`rows` has up to `limit + 1` items. The extra one signals a next page."""
        next_cursor = str(get_cursor(rows[limit - 1])) if len(rows) > limit else None
        return cls.model_validate({"items": rows[:limit], "next": next_cursor})


class AccountView(View):
    id: str
    name: str
    outside_id: str | None
    parent_id: str | None
    end_user: str | None
    """`parent_id` and `end_user` are set for an end user."""
    status: AccountStatus
    max_top_k: int
    rate_limit: str | None
    quota: str | None
    profile: ProfileName | None
    mode: Mode | None
    rounding: bool
    end_users: bool
    allowlisted: bool
    allowlist_expires_at: datetime | None
    ban_reference: str | None
    created_at: datetime


class UsageView(View):
    account_id: str
    name: str
    outside_id: str | None
    served: int
    refused: int


class KeyView(View):
    id: str
    created_at: datetime
    expires_at: datetime | None


class BanView(View):
    reference: str
    account_id: str
    account_name: str
    state: BanState
    reason: str
    figures: dict[str, float]
    detector: str | None
    shadow: bool
    created_at: datetime
    expires_at: datetime | None
    lifted_at: datetime | None


@set_schema_name("ClueView")
class EvidenceView(View):
    time: datetime
    signal: str
    finding: str
    weight: float
    evidence: float


@set_schema_name("Case")
class BanDetails(BanView):
    """A ban, with its evidence and its campaign."""

    clues: list[EvidenceView]
    campaign: list[AccountView]
    """Up to 100 other accounts whose suspect queries had the same frame or image."""
    campaign_size: int


class AuditView(View):
    id: int
    time: datetime
    actor: Actor
    action: AuditAction
    account_id: str | None
    account_name: str | None
    ban_reference: str | None
    detail: str
    note: str


class Credentials(BaseModel):
    id: str
    api_key: str


class NewKey(BaseModel):
    key_id: str
    api_key: str


class ModeView(BaseModel):
    mode: Mode
