"""Opens the database and brings its schema up to date."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Engine, create_engine, event, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import (
    ArgumentError,
    DBAPIError,
    IntegrityError,
    InterfaceError,
    OperationalError,
)
from sqlalchemy.exc import TimeoutError as SqlTimeoutError
from sqlalchemy.orm import sessionmaker

from service.db.tables import Base, SharedValueRow
from service.errors import SetupError
from service.schemas.clock import now
from service.settings import Settings

SQL_OUTAGES = (InterfaceError, OperationalError, SqlTimeoutError)

_QUERY_TIMEOUT_SECONDS = 5
_READ_ONLY_SQLSTATE = "25006"
# A server that vanished without closing its connections must not hold them for minutes.
_CONNECTION_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "5000", "keepalives_idle": "5"}


class Database:
    """The connection pool. Opening it migrates the schema, or raises SetupError."""

    def __init__(self, settings: Settings) -> None:
        try:
            self.engine = _create_engine(settings)
            with ExitStack() as on_failure:
                on_failure.callback(self.engine.dispose)
                _upgrade_schema(self.engine)
                on_failure.pop_all()
        except (ArgumentError, ValueError) as error:
            raise SetupError(
                "PROBEWALL_DATABASE_URL is not a valid database URL. Percent-encode special "
                "characters in the password: @ is %40."
            ) from error
        except ImportError as error:
            raise SetupError(f"{error}. For PostgreSQL, install the `postgres` extra.") from error
        except DBAPIError as error:
            raise SetupError(f"Cannot open the database: {error.orig}") from error
        except CommandError as error:
            raise SetupError(f"The database was written by a newer probewall: {error}") from error
        self.session = sessionmaker(self.engine, expire_on_commit=False)
        self._executor = ThreadPoolExecutor(8, "sql")

    def insert_unless_present(self, row: Base) -> None:
        """Of several processes that insert the same unique row, the first wins."""
        with suppress(IntegrityError), self.session.begin() as session:
            session.add(row)

    async def run_with_timeout[T](self, query: Callable[..., T], *arguments: object) -> T:
        """Run `query` on a thread. An unresponsive server raises SQLAlchemy's TimeoutError."""
        try:
            async with asyncio.timeout(_QUERY_TIMEOUT_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(
                    self._executor, query, *arguments
                )
        except TimeoutError:
            raise SqlTimeoutError(
                f"The database did not respond within {_QUERY_TIMEOUT_SECONDS} seconds"
            ) from None

    def create_insert(self, table: type[Base]) -> sqlite.Insert | postgresql.Insert:
        """Return an INSERT that supports ON CONFLICT."""
        return sqlite.insert(table) if self.engine.name == "sqlite" else postgresql.insert(table)

    def check_writable(self) -> None:
        """Commit one row. A read-only server or a full disk raises one of SQL_OUTAGES."""
        insert = self.create_insert(SharedValueRow).values(
            name="write_probe", value=now().isoformat()
        )
        changes = {"value": insert.excluded.value}
        with self.engine.begin() as connection:
            connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=changes))

    def purge_deleted_rows(self) -> None:
        """Rewrite SQLite's files, whose free space and write-ahead log keep deleted content."""
        if self.engine.name != "sqlite":
            return
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise SqlTimeoutError("A reader kept SQLite's write-ahead log from being truncated")

    def ping(self) -> None:
        with self.engine.connect() as connection:
            connection.execute(text("SELECT 1"))

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        self.engine.dispose()


def _create_engine(settings: Settings) -> Engine:
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if settings.database_url:
        url = make_url(settings.database_url.get_secret_value())
        if url.host and "@" in f"{url.host}{url.database}":  # Errors would print the host.
            raise ValueError("the password contains an unescaped @")
    else:
        path = settings.data_dir / "probewall.db"
        if not path.exists():
            path.touch(mode=0o600)  # It holds the encoder's secret.
        url = URL.create("sqlite", database=str(path))
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 30})
        event.listen(engine, "connect", _prepare_sqlite)
        return engine
    if url.get_backend_name() == "postgresql":
        url = url.update_query_dict({**_CONNECTION_TIMEOUTS, **url.query})
    engine = create_engine(
        url,
        hide_parameters=True,
        pool_pre_ping=True,
        pool_timeout=3,
        pool_size=settings.database_connections,
        max_overflow=0,
    )
    event.listen(engine, "handle_error", _report_read_only_as_outage)
    return engine


def _report_read_only_as_outage(context: ExceptionContext) -> None:
    """Also discard the pool: after a failover, new connections reach the new primary."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY_SQLSTATE:
        context.is_disconnect = True
        raise OperationalError(None, None, context.original_exception)


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    # SQLite's own lower() handles only ASCII, so a search for "émile" would miss "Émile".
    connection.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)


def _upgrade_schema(engine: Engine) -> None:
    config = Config()
    location = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    with engine.begin() as connection:
        # Lock, so that processes which start together do not create the same tables.
        if engine.name == "sqlite":
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif engine.name == "postgresql":
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('probewall'))")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
