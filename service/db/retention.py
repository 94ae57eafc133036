"""Deletes rows that are past their retention period."""

import time
from datetime import timedelta

from sqlalchemy import delete, update

from service.db.database import Database
from service.db.tables import (
    AuditRow,
    DashboardSessionRow,
    ErasureRow,
    QuerySampleRow,
    TrafficStatsRow,
)
from service.schemas.clock import now
from service.settings import Settings

_TRAFFIC_STATS_SECONDS = 25 * 3600
_ERASURE_RETENTION = timedelta(hours=1)
"""How long every server has to read a confirmed erasure."""


def delete_expired_rows(database: Database, settings: Settings) -> None:
    """Also delete all thumbnails if `settings.thumbnails` is off."""
    with database.session.begin() as session:
        for column, cutoff in (
            (QuerySampleRow.created_at, now() - timedelta(hours=settings.exhibit_hours)),
            (AuditRow.time, now() - timedelta(days=settings.audit_days)),
            (DashboardSessionRow.expires_at, now()),
            (TrafficStatsRow.second, int(time.time()) - _TRAFFIC_STATS_SECONDS),
        ):
            session.execute(delete(column.class_).where(column < cutoff))
        confirmed = delete(ErasureRow).where(ErasureRow.is_confirmed)
        session.execute(confirmed.where(ErasureRow.created_at < now() - _ERASURE_RETENTION))
        if not settings.thumbnails:
            with_thumbnail = update(QuerySampleRow).where(QuerySampleRow.thumbnail.is_not(None))
            session.execute(with_thumbnail.values(thumbnail=None, change=None))
