"""Thumbnails and fingerprints of the queries that added evidence."""

from collections.abc import Sequence

from sqlalchemy import Row, delete, select

from service.db.database import Database
from service.db.tables import BanRow, QuerySampleRow

_MAX_SAMPLES_PER_HISTORY = 8
"""Bounds the disk space that slow probing can take."""
_NEARBY_SAMPLE_COUNT = 1000
"""Samples before, and after, a ban's last one that are searched for its campaign."""


class QuerySampleRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, sample: QuerySampleRow) -> None:
        """Insert `sample`, unless its account is erased, and trim its history's oldest ones."""
        self._database.insert_unless_present(sample)
        same_history = select(QuerySampleRow.id).filter_by(
            account_id=sample.account_id, epoch=sample.epoch, shadow=sample.shadow
        )
        excess = same_history.order_by(QuerySampleRow.id.desc()).offset(_MAX_SAMPLES_PER_HISTORY)
        with self._database.session.begin() as session:
            session.execute(delete(QuerySampleRow).where(QuerySampleRow.id.in_(excess)))

    def list_for_ban(self, reference: str) -> list[QuerySampleRow]:
        """Return the samples of the history that caused the ban, oldest first."""
        query = (
            select(QuerySampleRow)
            .join(BanRow, BanRow.account_id == QuerySampleRow.account_id)
            .where(BanRow.reference == reference)
            .where(BanRow.epoch == QuerySampleRow.epoch, BanRow.shadow == QuerySampleRow.shadow)
        )
        with self._database.session() as session:
            return list(session.scalars(query.order_by(QuerySampleRow.id)))

    def list_nearby_fingerprints(self, sample_id: int) -> Sequence[Row[int, str, bytes | None]]:
        """Return the id, account id and fingerprint of the samples nearest in time."""
        row = QuerySampleRow
        query = select(row.id, row.account_id, row.fingerprint).where(row.fingerprint.is_not(None))
        earlier = query.where(row.id <= sample_id).order_by(row.id.desc())
        later = query.where(row.id > sample_id).order_by(row.id)
        with self._database.engine.connect() as connection:
            return [
                *connection.execute(earlier.limit(_NEARBY_SAMPLE_COUNT)),
                *connection.execute(later.limit(_NEARBY_SAMPLE_COUNT)),
            ]
