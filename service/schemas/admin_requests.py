"""Operators' requests. The admin API, the dashboard and the CLI all validate with these models."""

import re
from datetime import date, datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, ValidationInfo, field_validator

from service.schemas.admin_responses import AuditAction, BanFilter, StatusFilter
from service.schemas.clock import now
from service.schemas.policy import Mode, ProfileName
from service.schemas.rate_limit import RateLimit

# Without control characters, text cannot forge a log line or drive a terminal.
_NO_CONTROL_CHARACTERS = StringConstraints(
    strip_whitespace=True, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$"
)
Name = Annotated[str, _NO_CONTROL_CHARACTERS, StringConstraints(min_length=1, max_length=200)]
Text = Annotated[str, _NO_CONTROL_CHARACTERS, StringConstraints(max_length=1000)]
MAX_TOP_K = 1_000_000
MAX_PAGE_SIZE = 1000


class AuditedRequest(BaseModel, extra="forbid"):
    note: Text = ""
    """The reason, for the audit log."""


class Grants(AuditedRequest):
    """An account's limits and detector settings. Null is the deployment's default."""

    max_top_k: int | None = Field(None, ge=1, le=MAX_TOP_K)
    rate_limit: RateLimit | None = None
    quota: RateLimit | None = None
    profile: ProfileName | None = None
    mode: Mode | None = None
    rounding: bool | None = None
    end_users: bool | None = None
    """Whether X-Probewall-User scopes its evidence and bans."""


GRANT_NAMES = tuple(name for name in Grants.model_fields if name != "note")


class NewAccount(Grants):
    name: Name


class ImportedAccount(Grants, coerce_numbers_to_str=True):
    outside_id: Name
    name: Name | None = None


class SignupRequest(BaseModel, extra="forbid", title="Signup"):
    name: Name


class KeyRotationRequest(AuditedRequest, title="Rotation"):
    grace_seconds: int = Field(0, ge=0, le=366 * 24 * 3600)
    """How long the old keys still work."""


class ExpiryRequest(AuditedRequest, title="Term"):
    """A ban, or an entry in the allowlist."""

    hours: float | None = Field(None, gt=0, le=24 * 365 * 100)
    """None never expires."""

    def get_expiry(self) -> datetime | None:
        return now() + timedelta(hours=self.hours) if self.hours else None


class ModeChangeRequest(AuditedRequest, title="Switch"):
    mode: Mode


class ListQuery(BaseModel):
    limit: int = Field(100, ge=1, le=MAX_PAGE_SIZE)
    q: Text = ""
    """Part of an account's name, its id or outside id, or any text that holds a ban's reference."""


class AccountListQuery(ListQuery):
    cursor: Text | None = None
    status: StatusFilter = "all"


class UsageListQuery(ListQuery):
    cursor: Text | None = None
    since: date = date.min
    until: date = date.max
    """Days in UTC. Both are included."""

    @field_validator("until")
    @classmethod
    def _validate_period(cls, until: date, info: ValidationInfo) -> date:
        if until < info.data.get("since", date.min):
            raise ValueError(f"must not be earlier than `since` ({info.data['since']})")
        return until


class NumberedListQuery(ListQuery):
    cursor: int | None = Field(None, ge=0, lt=2**31)


class BanListQuery(NumberedListQuery):
    state: BanFilter = "open"


class AuditListQuery(NumberedListQuery):
    action: AuditAction | None = None


def find_ban_reference(text: str) -> str | None:
    """Return the first ban reference in `text`, which may be a customer's whole error message."""
    match = re.search(r"ban_[0-9a-f]{16}", text.lower())
    return match[0] if match else None
