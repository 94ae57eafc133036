"""Checks the admin token, and manages the dashboard sessions that it opens."""

import hmac

from service.db import shared_values
from service.db.dashboard_sessions import SESSION_LIFETIME, DashboardSessionRepository
from service.db.keys import hash_token
from service.db.repositories import Repositories
from service.settings import Settings


class OperatorAccess:
    session_lifetime = SESSION_LIFETIME

    def __init__(self, repositories: Repositories, settings: Settings) -> None:
        self._database = repositories.database
        self._audit = repositories.audit
        self._token_digest = shared_values.get_or_create_admin_token_digest(
            self._database, settings
        )
        self._sessions = DashboardSessionRepository(self._database, self._token_digest)

    def is_admin_token(self, token: str) -> bool:
        return hmac.compare_digest(hash_token(token), self._token_digest)

    def log_in(self, token: str) -> str | None:
        """Return the cookie of a new session, or None if `token` is not the admin token."""
        if not self.is_admin_token(token):
            return None
        self._audit.commit_entry("logged_in", None)
        return self._sessions.create()

    async def has_session(self, cookie: str) -> bool:
        return await self._database.run_with_timeout(self._sessions.is_valid, cookie)

    def log_out(self, cookie: str) -> None:
        self._sessions.delete(cookie)
