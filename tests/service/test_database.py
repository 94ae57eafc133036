"""Migrations, shared secrets and backups, on SQLite and PostgreSQL."""

import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, make_url

from service.db import shared_values
from service.db.database import Database
from service.db.keys import hash_token
from service.db.repositories import Repositories
from service.db.tables import Base
from service.errors import NotFoundError, SetupError
from service.schemas.admin_requests import ExpiryRequest
from service.settings import ADMIN_TOKEN_FILE, Settings
from tests.support.processes import find_postgres_tool, run_postgres


def test_migrations_build_the_declared_schema(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_malformed_id_raises_not_found(repositories):
    with pytest.raises(NotFoundError):
        repositories.accounts.get("\0' OR 1=1 --")


def test_unescaped_password_is_omitted_from_the_error(tmp_path):
    url = "postgresql://user:hunter@two@127.0.0.1/probewall"
    with pytest.raises(SetupError, match="Percent-encode") as exc_info:
        Database(Settings(data_dir=tmp_path, database_url=url))
    assert "two" not in str(exc_info.value)


def test_replicas_share_secrets(database, settings, tmp_path):
    token_digest = shared_values.get_or_create_admin_token_digest(database, settings)
    token_path = tmp_path / ADMIN_TOKEN_FILE
    assert hash_token(token_path.read_text().strip()) == token_digest
    assert token_path.stat().st_mode & 0o777 == 0o600
    with closing(Database(settings)) as other_database:
        secret = shared_values.get_or_create_encoder_secret(other_database)
        assert secret == shared_values.get_or_create_encoder_secret(database)
        assert (
            shared_values.get_or_create_admin_token_digest(other_database, settings) == token_digest
        )


def test_pg_restore_recovers_accounts_bans_and_the_encoder_secret(tmp_path):
    with run_postgres() as postgres:
        settings = Settings(data_dir=tmp_path, database_url=postgres.url)
        with closing(Database(settings)) as database:
            accounts = (repositories := Repositories(database, settings, "cli")).accounts
            account_id, key = accounts.create("restored")
            ban = repositories.bans.create_manual_ban(account_id, ExpiryRequest())
            secret = shared_values.get_or_create_encoder_secret(database)
            dump = subprocess.check_output([find_postgres_tool("pg_dump"), "-Fc", postgres.url])
            accounts.delete(accounts.get(account_id))
            with database.engine.begin() as connection:  # Simulate a newer release's migration.
                connection.exec_driver_sql(
                    "CREATE TABLE newer (id VARCHAR REFERENCES accounts (id))"
                )
        operations_doc = (Path(__file__).parents[2] / "docs/operations.md").read_text()
        restore_command = [
            find_postgres_tool("pg_restore"),
            *re.search("pg_restore (.*) <", operations_doc)[1].split(),
        ]
        url = make_url(postgres.url)
        environment = {"PGHOST": url.host, "PGPORT": str(url.port), "PGPASSWORD": url.password}
        subprocess.run(restore_command, input=dump, check=True, env=environment)
        with closing(Database(settings)) as database:
            restored = Repositories(database, settings, "cli").accounts.find_by_api_key(key)
            assert restored.ban_reference == ban.reference
            assert shared_values.get_or_create_encoder_secret(database) == secret


def test_migration_from_the_first_schema_keeps_accounts_keys_and_bans(tmp_path):
    engine, config = create_engine(f"sqlite:///{tmp_path}/probewall.db"), Config()
    config.set_main_option("script_location", "service:db/migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        timestamp = "'2027-01-01 00:00:00'"
        for row in (
            f"accounts VALUES ('a', 'old', NULL, 7, 0, NULL, {timestamp})",
            f"keys VALUES ('{hash_token('pw_old')}', 'a', {timestamp})",
            f"bans VALUES (1, 'ban_old', 'a', 0, 0, NULL, 'why', '{{}}', {timestamp}, NULL)",
        ):
            connection.exec_driver_sql(f"INSERT INTO {row}")
    engine.dispose()
    with closing(Database(Settings(data_dir=tmp_path))) as database:
        account = Repositories(database, Settings(), "cli").accounts.find_by_api_key("pw_old")
    assert (account.name, account.max_top_k, account.ban_reference) == ("old", 7, "ban_old")


def test_database_from_a_newer_release_is_rejected(tmp_path):
    with (
        closing(Database(Settings(data_dir=tmp_path))) as database,
        database.engine.begin() as connection,
    ):
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SetupError, match="newer probewall"):
        Database(Settings(data_dir=tmp_path))
