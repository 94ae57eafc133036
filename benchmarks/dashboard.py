"""Latency of the dashboard and the admin API on a large database: python -m benchmarks.dashboard"""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import typer
from pydantic import SecretStr
from sqlalchemy import insert, text

from benchmarks.result_file import RESULTS_DIRECTORY, Cell, ResultsOption, Table, save_tables
from service.db.database import Database
from service.db.tables import AccountRow, AuditRow, BanRow, QuerySampleRow, TrafficStatsRow
from service.images.thumbnails import serialize_array
from service.schemas.clock import now
from service.settings import Settings
from tests.support.processes import run_postgres
from tests.support.service_client import ADMIN_TOKEN, ServiceClient, run_service

_ACCOUNT_COUNT = 100_000
_REPLICA_COUNT = 3
_REPETITIONS = 5
_DETAIL_INDEX = 2000
"""The index of the old account and ban whose detail pages are requested."""
_BAN_REASON = (
    "Probing detected in 5 queries: evidence score 5.6 exceeds the ban threshold 4.5. " * 3
)
_SEARCH_QUERIES = (
    "",
    *(f"q={q}" for q in ("customer", "customer-1", "r-12@", "none", "{account}", "{ban}")),
)
_FILTERS_BY_LIST = {
    "accounts": [
        *(f"status={status}" for status in ("active", "watched", "banned", "allowlisted")),
        "status=watched&q=customer",
        "cursor={account_cursor}",
    ],
    "bans": [
        *(f"state={state}" for state in ("active", "shadow", "expired", "lifted", "all")),
        "cursor=500",
    ],
    "audit": ["action=banned", "action=calibrated", "action=calibrated&q=customer", "cursor=500"],
}


def main(results_directory: ResultsOption = RESULTS_DIRECTORY) -> None:
    """Time every page and list endpoint, with 100,000 accounts and 100,000 bans."""
    table = Table(
        "latency",
        ("Database", "URLs", "Median", "Slowest URLs", "Worst request", "All bans as CSV"),
    )
    table.add_row("SQLite", *_measure_database(None))
    with run_postgres() as postgres:
        table.add_row("PostgreSQL", *_measure_database(postgres.url))
    save_tables(results_directory, "dashboard", [table])


def _measure_database(database_url: str | None) -> list[Cell]:
    """Return the result cells for `database_url`, or for SQLite if it is None."""
    with tempfile.TemporaryDirectory() as directory:
        (data_directory := Path(directory) / "data").mkdir()
        settings = Settings(
            data_dir=data_directory, database_url=SecretStr(database_url) if database_url else None
        )
        with closing(Database(settings)) as database:
            account_id, ban_reference = _populate_database(database)
        with run_service(data_directory, database_url=database_url or "") as service:
            service.http.post("/dashboard/login", data={"token": ADMIN_TOKEN})
            placeholders = {
                "account": account_id,
                "ban": ban_reference,
                "account_cursor": _get_last_account_cursor(service),
            }
            latencies_ms = {
                path: [
                    _measure_latency_ms(service, path.format_map(placeholders))
                    for _ in range(_REPETITIONS)
                ]
                for path in _generate_paths()
            }
            export_ms = _measure_latency_ms(service, "/dashboard/bans?state=all&format=csv")
    medians_ms = {path: statistics.median(values) for path, values in latencies_ms.items()}
    slowest_paths = sorted(medians_ms, key=medians_ms.__getitem__, reverse=True)[:3]
    return [
        len(latencies_ms),
        f"{statistics.median(medians_ms.values()):.0f} ms",
        "; ".join(f"`{path}` {medians_ms[path]:.0f} ms" for path in slowest_paths),
        f"{max(map(max, latencies_ms.values())):.0f} ms",
        f"{export_ms / 1000:.1f} s",
    ]


def _populate_database(database: Database) -> tuple[str, str]:
    """Insert the rows, and return the account id and ban reference at `_DETAIL_INDEX`.

    All query samples have similar fingerprints, which is the worst case for campaign lookup.
    """
    random, start_time = np.random.default_rng(0), now()
    latest_bucket = int(time.time()) // 10 * 10
    account_ids = [f"acc_{random.bytes(8).hex()}" for _ in range(_ACCOUNT_COUNT)]
    references = [f"ban_{random.bytes(8).hex()}" for _ in account_ids]
    created_at = [start_time - timedelta(seconds=_ACCOUNT_COUNT - i) for i in range(_ACCOUNT_COUNT)]
    expires_at = [start_time + timedelta(hours=h) for h in random.uniform(-24, 24, _ACCOUNT_COUNT)]
    thumbnail = serialize_array(random.integers(0, 65536, (96, 96, 3), np.uint16))
    rows_by_table: dict[Any, Iterator[dict[str, Any]]] = {
        AccountRow: (
            {
                "id": account_id,
                "name": f"Customer-{index}@example.com",
                "max_top_k": 5,
                "created_at": created_at[index],
                "watched_until": expires_at[index] if index % 50 == 0 else None,
            }
            for index, account_id in enumerate(account_ids)
        ),
        BanRow: (
            {
                "reference": references[index],
                "account_id": account_id,
                "epoch": 0,
                "shadow": index % 10 == 1,
                "reason": _BAN_REASON,
                "figures": {"evidence": 5.6},
                "detector": "balanced",
                "created_at": created_at[index],
                "expires_at": None if index % 10 == 1 else expires_at[index],
            }
            for index, account_id in enumerate(account_ids)
        ),
        AuditRow: (
            {
                "actor": "detector",
                "action": action,
                "account_id": account_id,
                "note": "",
                "detail": _BAN_REASON,
                "ban_reference": references[index] if action == "banned" else None,
            }
            for index, account_id in enumerate(account_ids)
            for action in ("account_created", "banned")
        ),
        QuerySampleRow: (
            {
                "account_id": account_id,
                "epoch": 0,
                "shadow": False,
                "fingerprint": serialize_array(random.normal(9, 1, 80).astype("f")),
                "thumbnail": thumbnail if index == _DETAIL_INDEX else None,
            }
            for index, account_id in enumerate(account_ids)
            for _ in range(8 if index == _DETAIL_INDEX else 1)
        ),
        TrafficStatsRow: (
            {
                "second": latest_bucket - 10 * index,
                "process": str(replica),
                "queries": 200,
                "refusals": 3,
                "bans": 1,
                "requests": 200,
                "seconds": 11.0,
                "slowest": 0.2,
            }
            for index in range(8640)  # One day of 10-second buckets.
            for replica in range(_REPLICA_COUNT)
        ),
    }
    with database.engine.begin() as connection:
        for table, rows in rows_by_table.items():
            connection.execute(insert(table), list(rows))
        # In production, autovacuum would have collected the planner's statistics.
        if database.engine.name == "postgresql":
            connection.execute(text("ANALYZE"))
    return account_ids[_DETAIL_INDEX], references[_DETAIL_INDEX]


def _generate_paths() -> Iterator[str]:
    """Yield the paths to request, with `str.format` placeholders."""
    yield from (f"/dashboard?span={span}" for span in ("10m", "1h", "24h"))
    for prefix in ("/dashboard", "/admin/v1"):
        yield from (prefix + "/accounts/{account}", prefix + "/bans/{ban}")
        for name, filters in _FILTERS_BY_LIST.items():
            yield from (f"{prefix}/{name}?{query}" for query in (*_SEARCH_QUERIES, *filters))
    yield from (f"/admin/v1/{name}?limit=1000" for name in _FILTERS_BY_LIST)


def _get_last_account_cursor(service: ServiceClient) -> str:
    """Return the cursor of the oldest page of accounts. Cursors are opaque, so follow `next`."""
    cursor = ""
    while True:
        response = service.call(
            "GET", f"/admin/v1/accounts?limit=1000&cursor={cursor}", ADMIN_TOKEN
        )
        if not (next_cursor := response.raise_for_status().json()["next"]):
            return cursor
        cursor = next_cursor


def _measure_latency_ms(service: ServiceClient, path: str) -> float:
    start_time = time.perf_counter()
    service.call("GET", path, ADMIN_TOKEN).raise_for_status()
    return 1000 * (time.perf_counter() - start_time)


if __name__ == "__main__":
    typer.run(main)
