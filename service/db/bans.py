"""Writes bans and the allowlist."""

import secrets
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from service.db import outbox
from service.db.audit import AuditRepository
from service.db.ban_queries import STATE_FILTERS, get_ban_view
from service.db.database import Database
from service.db.tables import AccountRow, BanRow, EvidenceRow
from service.errors import NotFoundError
from service.schemas.account import Account
from service.schemas.admin_requests import AuditedRequest, ExpiryRequest
from service.schemas.admin_responses import BanView
from service.schemas.clock import NEVER, now
from service.settings import Settings

if TYPE_CHECKING:  # Commands on bans start without torch.
    from defense import Verdict

_MAX_BAN_DURATION = timedelta(days=365)


class BanRepository:
    """Each change first locks the account's row, which serializes the changes to one account."""

    def __init__(self, database: Database, audit: AuditRepository, settings: Settings) -> None:
        self._database = database
        self._audit = audit
        self._settings = settings

    def create_detector_ban(
        self, account: Account, verdict: Verdict, detector: str, shadow: bool
    ) -> tuple[BanRow | None, bool]:
        """Commit a ban for `verdict`, unless the account's epoch already has one.

        Returns:
            The ban, and whether it is new. The ban is None if an operator has started another
            epoch since the query arrived.
        """
        same_epoch = select(BanRow).filter_by(
            account_id=account.id, epoch=account.epoch, shadow=shadow
        )
        with self._database.session.begin() as session:
            if (ban := session.scalar(same_epoch)) and not ban.lifted_at:
                return ban, False
            if _lock_account(session, account.id).epoch != account.epoch:
                return None, False
            # A shadow ban stays open through later epochs, until it is lifted.
            open_shadow = (
                select(BanRow).filter_by(account_id=account.id).where(*STATE_FILTERS["shadow"])
            )
            if ban := session.scalar(same_epoch) or (
                session.scalar(open_shadow) if shadow else None
            ):
                return ban, False
            ban = BanRow(
                account_id=account.id,
                epoch=account.epoch,
                shadow=shadow,
                detector=detector,
                reason=verdict.reason,
                figures=dict(verdict.figures),
                expires_at=None if shadow else self._compute_next_expiry(session, account.id),
            )
            self._insert_ban(session, ban, verdict.reason)
            for item in verdict.clues:
                row = EvidenceRow(
                    ban_id=ban.id,
                    time=datetime.fromtimestamp(item.time, UTC),
                    signal=item.signal,
                    finding=item.finding,
                    weight=item.weight,
                    evidence=item.evidence,
                )
                session.add(row)
        return ban, True

    def create_manual_ban(self, account_id: str, request: ExpiryRequest) -> BanView:
        """Commit an operator's ban. It replaces any other ban, and any allowlist entry."""
        with self._database.session.begin() as session:
            account = _lock_account(session, account_id)
            active_bans = (
                update(BanRow).filter_by(account_id=account_id).where(*STATE_FILTERS["active"])
            )
            session.execute(active_bans.values(expires_at=now()))
            account.epoch, account.allowlisted_until = account.epoch + 1, None
            ban = BanRow(
                account_id=account_id,
                epoch=account.epoch,
                shadow=False,
                reason=request.note or "Banned by the operator.",
                figures={},
                expires_at=request.get_expiry(),
            )
            return self._insert_ban(session, ban, note=request.note)

    def lift(self, account_id: str, request: AuditedRequest, reference: str | None = None) -> None:
        """Lift the ban `reference`, or without one all of the account's open bans."""
        with self._database.session.begin() as session:
            if not self._lift_open_bans(
                session, _lock_account(session, account_id), request.note, reference
            ):
                raise NotFoundError(
                    "not_banned",
                    f"Ban {reference} is no longer active. Nothing was changed."
                    if reference
                    else f"Account {account_id} is not banned.",
                )

    def end_expired_ban(self, account: Account) -> None:
        """Start a new epoch, and so an empty history, for an account whose ban has expired."""
        with self._database.session.begin() as session:
            if (row := _lock_account(session, account.id)).epoch == account.epoch:
                row.epoch, row.watched_until = row.epoch + 1, None
                self._audit.add_entry(
                    session, "ban_expired", account.id, ban=account.epoch_ban_reference
                )

    def add_to_allowlist(self, account_id: str, request: ExpiryRequest) -> None:
        """Lift any ban of the account and of its end users, and exempt them from detection."""
        with self._database.session.begin() as session:
            self._lift_open_bans(
                session, account := _lock_account(session, account_id), request.note
            )
            banned = select(BanRow.account_id).join(AccountRow).filter_by(parent_id=account_id)
            for end_user_id in sorted(set(session.scalars(banned.where(*STATE_FILTERS["open"])))):
                self._lift_open_bans(session, _lock_account(session, end_user_id), request.note)
            account.allowlisted_until = (expiry := request.get_expiry()) or NEVER
            self._audit.add_entry(
                session, "allowlisted", account_id, _format_expiry(expiry), request.note
            )

    def remove_from_allowlist(self, account_id: str, request: AuditedRequest) -> None:
        with self._database.session.begin() as session:
            account = _lock_account(session, account_id)
            if not account.allowlisted_until or account.allowlisted_until <= now():
                raise NotFoundError("not_allowlisted", f"Account {account_id} is not allowlisted.")
            account.allowlisted_until = None
            self._audit.add_entry(session, "allowlist_removed", account_id, note=request.note)

    def _insert_ban(
        self, session: Session, ban: BanRow, reason: str = "", note: str = ""
    ) -> BanView:
        ban.reference = f"ban_{secrets.token_hex(8)}"
        session.add(ban)
        session.flush()
        if ban.shadow:
            self._audit.add_entry(
                session, "shadow_banned", ban.account_id, reason, ban=ban.reference
            )
        else:
            detail = f"{_format_expiry(ban.expires_at)} {reason}".strip()
            self._audit.add_entry(session, "banned", ban.account_id, detail, note, ban.reference)
        outbox.enqueue_webhook_event(
            session, "ban.created", view := get_ban_view(session, ban.reference)
        )
        return view

    def _lift_open_bans(
        self, session: Session, account: AccountRow, note: str, reference: str | None = None
    ) -> bool:
        bans = update(BanRow).filter_by(account_id=account.id).where(*STATE_FILTERS["open"])
        bans = bans.filter_by(reference=reference) if reference else bans
        lifted = session.scalars(bans.values(lifted_at=now()).returning(BanRow.reference)).all()
        for each in lifted:
            self._audit.add_entry(session, "ban_lifted", account.id, note=note, ban=each)
            outbox.enqueue_webhook_event(session, "ban.lifted", get_ban_view(session, each))
        # A real ban holds for its epoch, so starting a new one would end it too.
        active = select(BanRow.id).filter_by(account_id=account.id).where(*STATE_FILTERS["active"])
        if not session.scalar(active):
            outbox.enqueue_history_deletion(session, account.id, account.epoch)
            account.epoch, account.watched_until = account.epoch + 1, None
        return bool(lifted)

    def _compute_next_expiry(self, session: Session, account_id: str) -> datetime | None:
        """Each expired detector ban lengthens the next. A lifted one was a false positive."""
        if not self._settings.ban_hours:
            return None
        expired_count = select(func.count()).select_from(BanRow).filter_by(account_id=account_id)
        expired_count = expired_count.where(*STATE_FILTERS["expired"], BanRow.detector.is_not(None))
        growth = self._settings.ban_growth ** min(session.scalar(expired_count) or 0, 100)
        hours = min(self._settings.ban_hours * growth, _MAX_BAN_DURATION / timedelta(hours=1))
        return now() + timedelta(hours=hours)


def _lock_account(session: Session, account_id: str) -> AccountRow:
    """Lock with a no-op UPDATE, because SQLite has no SELECT FOR UPDATE."""
    no_op = update(AccountRow).filter_by(id=account_id).values(epoch=AccountRow.epoch)
    if account_id.isprintable() and session.scalar(no_op.returning(AccountRow.id)):
        return session.get_one(AccountRow, account_id)
    raise NotFoundError("account_not_found", f"Account {account_id!r} not found.")


def _format_expiry(expiry: datetime | None) -> str:
    return f"Until {expiry:%Y-%m-%d %H:%M} UTC." if expiry else "With no expiry."
