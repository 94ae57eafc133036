"""Deletion of rows past their retention period, on SQLite and PostgreSQL."""

from datetime import timedelta

from sqlalchemy import select

from service.db.retention import delete_expired_rows
from service.db.tables import AuditRow, ErasureRow, QuerySampleRow
from service.schemas.clock import now


def test_query_samples_audit_entries_and_confirmed_erasures_expire(
    repositories, database, settings
):
    account_id = repositories.accounts.create("retained")[0]
    with database.session.begin() as session:
        for days in (6, 8):
            created_at = now() - timedelta(days=days)
            session.add(
                QuerySampleRow(
                    account_id=account_id, epoch=days, shadow=False, created_at=created_at
                )
            )
        for days in (364, 366):
            entry = {"actor": "cli", "action": "refused", "detail": str(days), "note": ""}
            session.add(AuditRow(account_id=account_id, time=now() - timedelta(days=days), **entry))
        for is_confirmed in (False, True):
            erasure = {"account_ids": [], "created_at": now() - timedelta(days=30)}
            session.add(
                ErasureRow(id=f"{account_id}-{is_confirmed}", is_confirmed=is_confirmed, **erasure)
            )

    def read_rows():
        queries = (
            select(QuerySampleRow.epoch).filter_by(account_id=account_id),
            select(AuditRow.detail).filter_by(account_id=account_id, action="refused"),
            select(ErasureRow.is_confirmed).where(ErasureRow.id.startswith(account_id)),
        )
        with database.session() as session:
            return [session.scalars(query).all() for query in queries]

    delete_expired_rows(database, settings)
    assert read_rows() == [[6], ["364"], [False]]
