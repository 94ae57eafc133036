"""Dashboard sessions. They are in SQL, so that a logout applies to every replica."""

import secrets
from datetime import timedelta

from sqlalchemy import delete

from service.db.database import Database
from service.db.keys import hash_token
from service.db.tables import DashboardSessionRow
from service.schemas.clock import now

SESSION_LIFETIME = timedelta(hours=12)


class DashboardSessionRepository:
    """Cookies are hashed with the admin token's digest, so a new token invalidates all sessions."""

    def __init__(self, database: Database, admin_token_digest: str) -> None:
        self._database = database
        self._salt = admin_token_digest

    def create(self) -> str:
        """Return the new session's cookie."""
        cookie = secrets.token_urlsafe(32)
        row = DashboardSessionRow(sha256=self._hash(cookie), expires_at=now() + SESSION_LIFETIME)
        with self._database.session.begin() as session:
            session.add(row)
        return cookie

    def is_valid(self, cookie: str) -> bool:
        with self._database.session() as session:
            row = session.get(DashboardSessionRow, self._hash(cookie))
        return bool(row and row.expires_at > now())

    def delete(self, cookie: str) -> None:
        with self._database.session.begin() as session:
            session.execute(delete(DashboardSessionRow).filter_by(sha256=self._hash(cookie)))

    def _hash(self, cookie: str) -> str:
        return hash_token(self._salt + cookie)
