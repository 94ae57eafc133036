"""Translates an operator's search text into SQL conditions."""

import re

from sqlalchemy import ColumnElement, Connection, SQLColumnExpression, false, func, or_, select

from service.db.tables import AccountRow, BanRow
from service.schemas.admin_requests import find_ban_reference

_MAX_LISTED_IDS = 20_000


def build_account_filter(text: str) -> ColumnElement[bool]:
    """Match accounts by ban reference, id, `PARENT_ID/`, outside id, or part of the name."""
    if reference := find_ban_reference(text):
        banned = select(BanRow.account_id).filter_by(reference=reference).correlate(None)
        return AccountRow.id == banned.scalar_subquery()
    if re.fullmatch(r"acc_[0-9a-f]{16}", text):
        return AccountRow.id == text
    if re.fullmatch(r"acc_[0-9a-f]{16}/", text):
        return AccountRow.parent_id == text[:-1]
    matches = or_(
        AccountRow.outside_id == text,
        AccountRow.id.startswith(text, autoescape=True),
        func.lower(AccountRow.name).contains(text.lower(), autoescape=True),
    )
    # Without COALESCE, PostgreSQL estimates almost no rows, and plans badly for a common word.
    return func.coalesce(matches, false())


def build_joined_account_filter(
    connection: Connection, account_id: SQLColumnExpression[str | None], text: str
) -> ColumnElement[bool]:
    """Filter rows that are joined to accounts by the column `account_id`.

    With few matching accounts it lists their ids, so that the planner uses that column's index.
    With many, scanning from the newest row is faster.
    """
    condition = build_account_filter(text)
    query = select(AccountRow.id).where(condition).limit(_MAX_LISTED_IDS + 1)
    ids = connection.scalars(query).all()
    return condition if len(ids) > _MAX_LISTED_IDS else account_id.in_(ids)
