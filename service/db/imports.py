"""Creates and updates many accounts, by their outside ids, in one transaction."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from typing import Any

from sqlalchemy import RowMapping, insert, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm.exc import StaleDataError

from service.db.account_policy import GrantColumns, format_changes
from service.db.audit import AuditRepository
from service.db.database import Database
from service.db.tables import AccountRow
from service.errors import InvalidInputError, SetupError
from service.schemas.admin_requests import ImportedAccount
from service.schemas.admin_responses import AuditAction

_IDS_PER_QUERY = 5000


class AccountImporter:
    def __init__(self, database: Database, audit: AuditRepository, columns: GrantColumns) -> None:
        self._database = database
        self._audit = audit
        self._columns = columns

    def import_rows(
        self, rows: Mapping[str, ImportedAccount], note: str, dry_run: bool
    ) -> Counter[str]:
        """Apply all of `rows`, which are keyed by their location in the file, or none.

        Returns:
            The number of accounts that are `created`, `changed` and `unchanged`.

        Raises:
            SetupError: A row is invalid, or an account changed concurrently.
        """
        existing = {row["outside_id"]: row for row in self._iterate_existing(list(rows.values()))}
        inserts, updates = [], []
        entries: list[tuple[AuditAction, str, str, str]] = []
        for location, row in rows.items():
            values, row_note = self._get_values(location, row), row.note or note
            if not (account := existing.get(row.outside_id)):
                new = self._columns.build_new_account(row.name or row.outside_id, row)
                inserts.append(new | {"outside_id": row.outside_id})
                detail = format_changes(values, omit_defaults=True)
                entries.append(("account_created", new["id"], detail, row_note))
                continue
            values |= {"name": row.name} if row.name else {}
            if changes := {name: value for name, value in values.items() if value != account[name]}:
                updates.append(changes | {"id": account["id"]})
                entries.append(
                    ("account_changed", account["id"], format_changes(changes), row_note)
                )
        # The changes are computed first, because SQLite's other writers wait for this transaction.
        if entries and not dry_run:
            try:
                with self._database.session.begin() as session:
                    if inserts:
                        session.connection().execute(insert(AccountRow), inserts)
                    if updates:
                        session.execute(update(AccountRow), updates)
                    self._audit.add_entries(session, entries)
            except IntegrityError, StaleDataError:
                raise SetupError(
                    "One of these accounts was created or erased concurrently. Nothing was "
                    "changed: run the command again."
                ) from None
        unchanged_count = len(rows) - len(entries)
        return Counter(created=len(inserts), changed=len(updates), unchanged=unchanged_count)

    def _iterate_existing(self, rows: Sequence[ImportedAccount]) -> Iterator[RowMapping]:
        with self._database.engine.connect() as connection:
            for ids in batched((row.outside_id for row in rows), _IDS_PER_QUERY, strict=False):
                query = select(AccountRow.__table__).where(AccountRow.outside_id.in_(ids))
                yield from connection.execute(query).mappings()

    def _get_values(self, location: str, row: ImportedAccount) -> dict[str, Any]:
        try:
            return self._columns.get_explicit_values(row)
        except InvalidInputError as error:
            raise SetupError(f"{location}: profile: {error}\nNothing was changed.") from None
