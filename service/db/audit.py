"""The audit log. An entry is committed with the change that it records."""

from collections.abc import Sequence

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from service.db.database import Database
from service.db.search import build_joined_account_filter
from service.db.tables import AccountRow, AuditRow
from service.schemas.admin_requests import AuditListQuery, find_ban_reference
from service.schemas.admin_responses import Actor, AuditAction, AuditView, Page

_ENTRIES = select(*AuditRow.__table__.c, AccountRow.name.label("account_name")).outerjoin(
    AccountRow, AccountRow.id == AuditRow.account_id
)


class AuditRepository:
    def __init__(self, database: Database, actor: Actor) -> None:
        self._database = database
        self._actor = actor

    def add_entry(
        self,
        session: Session,
        action: AuditAction,
        account_id: str | None,
        detail: str = "",
        note: str = "",
        ban: str | None = None,
    ) -> None:
        subject = {"account_id": account_id, "ban_reference": ban}
        session.add(AuditRow(actor=self._actor, action=action, detail=detail, note=note, **subject))

    def add_entries(
        self, session: Session, entries: Sequence[tuple[AuditAction, str, str, str]]
    ) -> None:
        """Each of `entries` is an action, an account id, a detail and a note."""
        names = ("action", "account_id", "detail", "note")
        rows = [dict(zip(names, entry, strict=True), actor=self._actor) for entry in entries]
        session.connection().execute(insert(AuditRow), rows)

    def commit_entry(self, action: AuditAction, account_id: str | None, detail: str = "") -> None:
        """Write an entry in its own transaction, for an event that changes nothing else."""
        with self._database.session.begin() as session:
            self.add_entry(session, action, account_id, detail)

    def list_page(self, list_query: AuditListQuery) -> Page[AuditView]:
        query = _ENTRIES.order_by(AuditRow.id.desc()).limit(list_query.limit + 1)
        if list_query.cursor is not None:
            query = query.where(AuditRow.id < list_query.cursor)
        if list_query.action:
            query = query.where(AuditRow.action == list_query.action)
        if reference := find_ban_reference(list_query.q):
            query = query.where(AuditRow.ban_reference == reference)
        with self._database.engine.connect() as connection:
            if list_query.q:
                query = query.where(
                    build_joined_account_filter(connection, AuditRow.account_id, list_query.q)
                )
            rows = connection.execute(query).all()
        return Page[AuditView].from_rows(rows, list_query.limit, lambda row: row.id)
