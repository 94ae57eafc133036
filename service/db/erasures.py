"""Erasures of accounts, which every server reads to clear its own copies of their history."""

from collections.abc import Collection

from sqlalchemy import select, update

from service.db.database import Database
from service.db.tables import ErasureRow


class ErasureRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_all(self) -> list[ErasureRow]:
        with self._database.session() as session:
            return list(session.scalars(select(ErasureRow)))

    def is_confirmed(self, erasure_id: str) -> bool:
        with self._database.session() as session:
            erasure = session.get(ErasureRow, erasure_id)
        return not erasure or erasure.is_confirmed

    def confirm(self, erasure_ids: Collection[str]) -> None:
        erasures = update(ErasureRow).where(ErasureRow.id.in_(erasure_ids))
        with self._database.session.begin() as session:
            session.execute(erasures.values(is_confirmed=True))
