"""Storage per account in PostgreSQL and Redis: python -m benchmarks.sizing"""

import tempfile
from contextlib import closing
from pathlib import Path

import typer
from pydantic import SecretStr
from sqlalchemy import text

from benchmarks.result_file import RESULTS_DIRECTORY, ResultsOption, Table, save_tables
from defense import Detector, RedisStore
from service.db.database import Database
from service.db.repositories import Repositories
from service.settings import Settings
from tests.support.images import generate_distinct_images
from tests.support.processes import run_postgres, run_redis

_POSTGRES_ACCOUNT_COUNT = 10_000
_MAX_REDIS_ACCOUNTS = 20
_MAX_REDIS_QUERIES = 3000


def main(results_directory: ResultsOption = RESULTS_DIRECTORY) -> None:
    """Measure the bytes of an account in PostgreSQL, and of its query history in Redis."""
    table = Table("storage", ("Data", "Bytes per account"))
    table.add_row("PostgreSQL: account, key and audit entry", round(_measure_postgres_bytes()))
    for query_count in (1, 10, 1000):
        label = f"Redis: {query_count:,}-query history"
        table.add_row(label, round(_measure_redis_bytes(query_count)))
    save_tables(results_directory, "sizing", [table])


def _measure_postgres_bytes() -> float:
    with tempfile.TemporaryDirectory() as directory, run_postgres() as postgres:
        settings = Settings(data_dir=Path(directory), database_url=SecretStr(postgres.url))
        with closing(Database(settings)) as database:
            accounts = Repositories(database, settings, "cli").accounts
            for index in range(_POSTGRES_ACCOUNT_COUNT):
                accounts.create(f"customer-{index}@example.com")
            tables = "unnest('{accounts,keys,audit}'::regclass[])"
            size_query = text(f"SELECT sum(pg_total_relation_size(t)) FROM {tables} t")
            with database.engine.connect() as connection:
                return int(connection.execute(size_query).scalar_one()) / _POSTGRES_ACCOUNT_COUNT


def _measure_redis_bytes(query_count: int) -> float:
    with run_redis() as url, closing(RedisStore(url)) as store:
        detector, images = (
            Detector(bytes(32), store=store),
            list(generate_distinct_images(query_count)),
        )
        account_count = min(_MAX_REDIS_ACCOUNTS, _MAX_REDIS_QUERIES // query_count)
        for index in range(account_count):
            for image in images:
                detector.check(f"acc_{index:016}", image, "0-enforce")
        with store.connection.use_client() as client:
            keys = client.keys("*:acc_*")
            return sum(client.memory_usage(key, samples=0) or 0 for key in keys) / account_count


if __name__ == "__main__":
    typer.run(main)
