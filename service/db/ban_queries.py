"""Reads bans and their evidence."""

from sqlalchemy import ColumnElement, case, func, or_, select
from sqlalchemy.orm import Session

from service.db.database import Database
from service.db.search import build_joined_account_filter
from service.db.tables import NOW, AccountRow, BanRow, EvidenceRow
from service.errors import NotFoundError
from service.schemas.admin_requests import BanListQuery, find_ban_reference
from service.schemas.admin_responses import BanFilter, BanView, EvidenceView, Page

_OPEN = (BanRow.lifted_at.is_(None), or_(BanRow.expires_at.is_(None), BanRow.expires_at > NOW))
STATE_FILTERS: dict[BanFilter, tuple[ColumnElement[bool], ...]] = {
    "all": (),
    "open": _OPEN,
    "active": (*_OPEN, ~BanRow.shadow),
    "shadow": (*_OPEN, BanRow.shadow.expression),
    "expired": (BanRow.lifted_at.is_(None), BanRow.expires_at <= NOW),
    "lifted": (BanRow.lifted_at.is_not(None),),
}
_STATE = case(
    (BanRow.lifted_at.is_not(None), "lifted"),
    (BanRow.shadow, "shadow"),
    (BanRow.expires_at <= NOW, "expired"),
    else_="active",
)
_BANS = select(
    *BanRow.__table__.c, AccountRow.name.label("account_name"), _STATE.label("state")
).join(AccountRow)


def get_ban_view(session: Session, reference: str) -> BanView:
    query = _BANS.where(BanRow.reference == reference)
    if reference.isprintable() and (row := session.execute(query).first()):
        return BanView.model_validate(row)
    raise NotFoundError("ban_not_found", f"Ban {reference!r} not found.")


class BanQueries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, reference: str) -> BanView:
        with self._database.session() as session:
            return get_ban_view(session, reference)

    def list_evidence(self, reference: str) -> list[EvidenceView]:
        query = (
            select(EvidenceRow).join(BanRow).filter_by(reference=reference).order_by(EvidenceRow.id)
        )
        with self._database.session() as session:
            return [EvidenceView.model_validate(row) for row in session.scalars(query)]

    def list_page(self, list_query: BanListQuery) -> Page[BanView]:
        """A search for a reference ignores `list_query.state`."""
        query = _BANS.order_by(BanRow.id.desc()).limit(list_query.limit + 1)
        if list_query.cursor is not None:
            query = query.where(BanRow.id < list_query.cursor)
        with self._database.engine.connect() as connection:
            if reference := find_ban_reference(list_query.q):
                query = query.where(BanRow.reference == reference)
            else:
                query = query.where(*STATE_FILTERS[list_query.state])
                if list_query.q:
                    query = query.where(
                        build_joined_account_filter(connection, BanRow.account_id, list_query.q)
                    )
            rows = connection.execute(query).all()
        return Page[BanView].from_rows(rows, list_query.limit, lambda row: row.id)

    def count(self, state: BanFilter) -> int:
        query = select(func.count()).select_from(BanRow).where(*STATE_FILTERS[state])
        with self._database.engine.connect() as connection:
            return connection.execute(query).scalar_one()
