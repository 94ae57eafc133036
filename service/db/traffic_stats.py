"""Traffic counts for the dashboard. Each process writes its own rows, and readers sum them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import func, select

from service.db.database import Database
from service.db.tables import TrafficStatsRow


@dataclass
class TrafficCounts:
    queries: int = 0
    """Images that were decoded."""
    refusals: int = 0
    """Refused images, and requests from banned accounts."""
    bans: int = 0
    """Bans by the detector, enforced or shadow."""
    requests: int = 0
    """Requests with images that got a response."""
    total_seconds: float = 0.0
    max_seconds: float = 0.0


class TrafficStatsRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, process_id: str, counts_by_second: Mapping[int, TrafficCounts]) -> None:
        """Insert or replace one process's counts, keyed by the Unix time of each interval."""
        with self._database.session.begin() as session:
            for second, counts in counts_by_second.items():
                row = TrafficStatsRow(
                    second=second,
                    process=process_id,
                    queries=counts.queries,
                    refusals=counts.refusals,
                    bans=counts.bans,
                    requests=counts.requests,
                    seconds=counts.total_seconds,
                    slowest=counts.max_seconds,
                )
                session.merge(row)

    def read_series(self, bucket_count: int, bucket_seconds: int) -> dict[int, TrafficCounts]:
        """Return the latest `bucket_count` buckets, keyed by the Unix time at which each starts."""
        row, first_bucket = TrafficStatsRow, int(time.time()) // bucket_seconds - bucket_count + 1
        query = select(
            (row.second // bucket_seconds).label("bucket"),
            func.sum(row.queries).label("queries"),
            func.sum(row.refusals).label("refusals"),
            func.sum(row.bans).label("bans"),
            func.sum(row.requests).label("requests"),
            func.sum(row.seconds).label("total_seconds"),
            func.max(row.slowest).label("max_seconds"),
        ).where(row.second >= first_bucket * bucket_seconds)
        with self._database.engine.connect() as connection:
            counts_by_bucket = {
                sums.bucket: TrafficCounts(
                    queries=sums.queries,
                    refusals=sums.refusals,
                    bans=sums.bans,
                    requests=sums.requests,
                    total_seconds=sums.total_seconds,
                    max_seconds=sums.max_seconds,
                )
                for sums in connection.execute(query.group_by("bucket"))
            }
        return {
            bucket * bucket_seconds: counts_by_bucket.get(bucket, TrafficCounts())
            for bucket in range(first_bucket, first_bucket + bucket_count)
        }
