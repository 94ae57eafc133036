"""Images served and refused, by account and day."""

from collections import Counter
from datetime import date
from itertools import islice

from sqlalchemy import func, select
from sqlalchemy.exc import DataError, IntegrityError, ProgrammingError

from service.db.database import Database
from service.db.search import build_account_filter
from service.db.tables import AccountRow, SharedValueRow, UsageRow
from service.schemas.admin_requests import UsageListQuery
from service.schemas.admin_responses import Page, UsageView

UsageCounts = dict[tuple[str, date], Counter[str]]
"""`served` and `refused`, by account and day."""

_COUNT_COLUMNS = (UsageRow.served, UsageRow.refused)
_ROWS_PER_STATEMENT = 5000


class UsageRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_batch(self, writer_id: str, batch_number: int, counts: UsageCounts) -> bool:
        """Add `counts` once, even if the batch is retried after an unconfirmed commit.

        Returns:
            False if the database rejected the content, and so certainly rolled it back.
        """
        try:
            self._upsert_batch(writer_id, batch_number, counts)
        except DataError, IntegrityError, OverflowError, ProgrammingError:
            return False
        return True

    def _upsert_batch(self, writer_id: str, batch_number: int, counts: UsageCounts) -> None:
        insert = self._database.create_insert(UsageRow)
        sums = {column.key: column + insert.excluded[column.key] for column in _COUNT_COLUMNS}
        upsert = insert.on_conflict_do_update(index_elements=["account_id", "day"], set_=sums)
        # In one order, so that replicas cannot deadlock.
        rows = ({"account_id": a, "day": day, **counts[a, day]} for a, day in sorted(counts))
        with self._database.session.begin() as session:
            last = session.get(SharedValueRow, name := f"usage:{writer_id}", with_for_update=True)
            if last and int(last.value) >= batch_number:
                return
            session.merge(SharedValueRow(name=name, value=str(batch_number)))
            session.flush()
            while chunk := list(islice(rows, _ROWS_PER_STATEMENT)):
                is_in_chunk = AccountRow.id.in_([row["account_id"] for row in chunk])
                existing_ids = set(session.scalars(select(AccountRow.id).where(is_in_chunk)))
                if existing_rows := [row for row in chunk if row["account_id"] in existing_ids]:
                    session.connection().execute(upsert, existing_rows)

    def list_page(self, list_query: UsageListQuery) -> Page[UsageView]:
        """List accounts by id, omitting those that sent nothing in the period."""
        sums = (func.sum(column).label(column.key) for column in _COUNT_COLUMNS)
        identity = (AccountRow.id.label("account_id"), AccountRow.name, AccountRow.outside_id)
        query = (
            select(*identity, *sums).join(UsageRow).group_by(AccountRow.id).order_by(AccountRow.id)
        )
        query = query.where(UsageRow.day.between(list_query.since, list_query.until))
        if list_query.q:
            query = query.where(build_account_filter(list_query.q))
        if list_query.cursor:
            query = query.where(AccountRow.id > list_query.cursor)
        with self._database.engine.connect() as connection:
            rows = connection.execute(query.limit(list_query.limit + 1)).all()
        return Page[UsageView].from_rows(rows, list_query.limit, lambda row: row.account_id)
