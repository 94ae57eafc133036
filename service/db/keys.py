"""Generates, rotates and revokes API keys. Only their hashes are stored."""

import hashlib
import secrets
from datetime import datetime, timedelta

from sqlalchemy import BindParameter, ColumnElement, or_, select, update

from service.db.audit import AuditRepository
from service.db.database import Database
from service.db.tables import AccountRow, KeyRow
from service.errors import NotFoundError
from service.schemas.account import reject_end_user
from service.schemas.admin_requests import KeyRotationRequest
from service.schemas.clock import now


def hash_token(token: str) -> str:
    """Return the hex SHA-256. Keys are 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()


def generate_key(account_id: str) -> tuple[str, KeyRow]:
    key = f"pw_{secrets.token_urlsafe(32)}"
    return key, KeyRow(sha256=hash_token(key), account_id=account_id)


def build_validity_filter(time: datetime | BindParameter[datetime]) -> ColumnElement[bool]:
    return or_(KeyRow.expires_at.is_(None), KeyRow.expires_at > time)


class KeyRepository:
    def __init__(self, database: Database, audit: AuditRepository) -> None:
        self._database = database
        self._audit = audit

    def list_for_account(self, account_id: str) -> list[KeyRow]:
        """Return the keys, newest first, expired ones included."""
        query = select(KeyRow).filter_by(account_id=account_id).order_by(KeyRow.created_at.desc())
        with self._database.session() as session:
            return list(session.scalars(query))

    def rotate(self, account_id: str, request: KeyRotationRequest) -> tuple[str, str]:
        """Return a new key's id and the key. The other keys expire after the grace period."""
        key, row = generate_key(account_id)
        expiry = now() + timedelta(seconds=request.grace_seconds)
        with self._database.session.begin() as session:
            # Of two rotations at once, the later must see the earlier's key.
            account = session.get(AccountRow, account_id, with_for_update=True)
            reject_end_user(account.parent_id if account else None)
            other_keys = (
                update(KeyRow).filter_by(account_id=account_id).where(build_validity_filter(expiry))
            )
            session.execute(other_keys.values(expires_at=expiry))
            session.add(row)
            detail = (
                f"Issued {row.id}. The other keys expire after {request.grace_seconds} seconds."
            )
            self._audit.add_entry(session, "key_rotated", account_id, detail, request.note)
        return row.id, key

    def revoke(self, account_id: str, key_id: str) -> None:
        hashes = [row.sha256 for row in self.list_for_account(account_id) if row.id == key_id]
        if not hashes:
            raise NotFoundError(
                "key_not_found", f"Account {account_id} has no key with the given id."
            )
        with self._database.session.begin() as session:
            key = update(KeyRow).where(KeyRow.sha256.in_(hashes), build_validity_filter(now()))
            session.execute(key.values(expires_at=now()))
            self._audit.add_entry(session, "key_revoked", account_id, f"Revoked {key_id}.")
