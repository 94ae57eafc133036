"""An account's state, as one request reads it."""

from dataclasses import dataclass
from datetime import datetime

from service.errors import BannedError, InvalidInputError
from service.schemas.admin_responses import AccountStatus
from service.schemas.clock import NEVER, now
from service.schemas.policy import Mode, ProfileName


@dataclass(frozen=True)
class Account:
    """For an end user, the grants are those of its parent account."""

    id: str
    name: str
    outside_id: str | None
    parent_id: str | None
    end_user: str | None
    end_users: bool
    max_top_k: int
    rate_limit: str | None
    quota: str | None
    profile: ProfileName | None
    mode: Mode | None
    rounding: bool
    epoch: int
    watched_until: datetime | None
    allowlisted_until: datetime | None
    created_at: datetime
    epoch_ban_reference: str | None
    """The reference of this epoch's ban, even if it has expired."""
    ban_expires_at: datetime | None
    global_mode: Mode
    billing_account_allowlisted_until: datetime | None

    @property
    def billing_account_id(self) -> str:
        """The account whose limits, capacity share and usage a request counts against."""
        return self.parent_id or self.id

    @property
    def ban_reference(self) -> str | None:
        """The reference of the active ban, if there is one."""
        return None if self.is_ban_expired else self.epoch_ban_reference

    @property
    def is_ban_expired(self) -> bool:
        return bool(self.ban_expires_at and self.ban_expires_at <= now())

    @property
    def allowlisted(self) -> bool:
        return _is_in_future(self.allowlisted_until)

    @property
    def allowlist_expires_at(self) -> datetime | None:
        has_expiry = self.allowlisted and self.allowlisted_until != NEVER
        return self.allowlisted_until if has_expiry else None

    @property
    def effective_mode(self) -> Mode:
        """`off` if allowlisted, else the account's own mode, else the global one."""
        is_exempt = self.allowlisted or _is_in_future(self.billing_account_allowlisted_until)
        return "off" if is_exempt else self.mode or self.global_mode

    @property
    def status(self) -> AccountStatus:
        if self.ban_reference:
            return "banned"
        return "watched" if _is_in_future(self.watched_until) else "active"

    def create_banned_error(self, reference: str, expires_at: datetime | None) -> BannedError:
        return BannedError(
            reference, expires_at, self.billing_account_id, is_end_user=bool(self.parent_id)
        )


def reject_end_user(parent_id: str | None) -> None:
    """Raise InvalidInputError if `parent_id` is set: end users have no grants or keys."""
    if parent_id:
        raise InvalidInputError(
            "is_end_user", f"This is an end user. Its grants and keys are those of {parent_id}."
        )


def get_history_epoch(epoch: int, mode: Mode) -> str:
    """Return the detector's `epoch`. It includes `mode`, so shadow evidence never causes a ban."""
    return f"{epoch}-{mode}"


def _is_in_future(time: datetime | None) -> bool:
    return bool(time and time > now())
