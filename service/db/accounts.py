"""Reads and writes accounts."""

import secrets
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Executable,
    Row,
    Select,
    String,
    and_,
    bindparam,
    delete,
    func,
    or_,
    select,
    tuple_,
    update,
)
from sqlalchemy.exc import IntegrityError

from service.db import modes
from service.db.account_policy import GrantColumns, format_changes
from service.db.audit import AuditRepository
from service.db.database import Database
from service.db.keys import build_validity_filter, generate_key, hash_token
from service.db.search import build_account_filter
from service.db.tables import (
    NOW,
    PENDING_MAX_TOP_K,
    AccountRow,
    AuditRow,
    BanRow,
    ErasureRow,
    EvidenceRow,
    KeyRow,
    OutboxRow,
    QuerySampleRow,
    QuotaWindowRow,
    UsageRow,
)
from service.errors import InvalidInputError, NotFoundError
from service.schemas.account import Account, reject_end_user
from service.schemas.admin_requests import GRANT_NAMES, AccountListQuery, Grants
from service.schemas.admin_responses import AccountView, Page, StatusFilter
from service.settings import Settings

_BILLING_ACCOUNT = AccountRow.__table__.alias("billing_account")
_ACCOUNTS = (
    select(
        *(column for column in AccountRow.__table__.c if column.name not in GRANT_NAMES),
        *(_BILLING_ACCOUNT.c[name] for name in GRANT_NAMES),
        _BILLING_ACCOUNT.c.allowlisted_until.label("billing_account_allowlisted_until"),
        BanRow.reference.label("epoch_ban_reference"),
        BanRow.expires_at.label("ban_expires_at"),
        func.coalesce(
            modes.MODE_OVERRIDE.scalar_subquery(), bindparam("setting", type_=String)
        ).label("global_mode"),
    )
    .select_from(AccountRow)
    .outerjoin(
        _BILLING_ACCOUNT,
        _BILLING_ACCOUNT.c.id == func.coalesce(AccountRow.parent_id, AccountRow.id),
    )
    .outerjoin(
        BanRow,
        and_(BanRow.account_id == AccountRow.id, BanRow.epoch == AccountRow.epoch, ~BanRow.shadow),
    )
)

# Every query looks its account up, and building a statement takes longer than running it.
_VALUE = bindparam("value", type_=String)
_BY_ID = _ACCOUNTS.where(AccountRow.id == _VALUE)
_BY_OUTSIDE_ID = _ACCOUNTS.where(AccountRow.outside_id == _VALUE)
_PARENT = bindparam("parent", type_=String)
_BY_END_USER = _ACCOUNTS.where(AccountRow.parent_id == _PARENT, AccountRow.end_user == _VALUE)
_KEY_ACCOUNT_ID = select(KeyRow.account_id).where(
    KeyRow.sha256 == _VALUE, build_validity_filter(NOW)
)
_BY_KEY = _ACCOUNTS.where(AccountRow.id == _KEY_ACCOUNT_ID.scalar_subquery())

_CURSOR_TIME_FORMAT = "%Y%m%dT%H%M%S.%f"
_NEWEST_FIRST = (AccountRow.created_at.desc(), AccountRow.id.desc())
_IS_NOT_BANNED = or_(BanRow.id.is_(None), BanRow.expires_at <= NOW)
# As an OR, this would make SQLite take the column's index, and then sort every account.
_IS_NOT_WATCHED = func.coalesce(AccountRow.watched_until, NOW) <= NOW
_STATUS_FILTERS: dict[StatusFilter, tuple[ColumnElement[bool], ...]] = {
    "all": (),
    "active": (_IS_NOT_BANNED, _IS_NOT_WATCHED),
    "watched": (_IS_NOT_BANNED, AccountRow.watched_until > NOW),
    "banned": (BanRow.id.is_not(None), or_(BanRow.expires_at.is_(None), BanRow.expires_at > NOW)),
    "allowlisted": (AccountRow.allowlisted_until > NOW,),
}


class AccountRepository:
    def __init__(
        self, database: Database, audit: AuditRepository, columns: GrantColumns, settings: Settings
    ) -> None:
        self._database = database
        self._audit = audit
        self._settings = settings
        self._columns = columns

    def create(self, name: str, grants: Grants | None = None) -> tuple[str, str]:
        """Return the new account's id and its key, which is never available again."""
        grants = grants or Grants()
        row, values = self._build_row(name, grants), self._columns.get_explicit_values(grants)
        key, key_row = generate_key(row.id)
        with self._database.session.begin() as session:
            session.add(row)
            session.flush()
            session.add(key_row)
            self._audit.add_entry(
                session,
                "account_created",
                row.id,
                format_changes(values, omit_defaults=True),
                grants.note,
            )
        return row.id, key

    def get(self, account_id: str) -> Account:
        """Raise NotFoundError if there is no such account."""
        # PostgreSQL rejects a NUL outright, and no id has one.
        if account_id.isprintable() and (account := self._fetch_account(_BY_ID, account_id)):
            return account
        raise NotFoundError("account_not_found", f"Account {account_id!r} not found.")

    def get_view(self, account_id: str) -> AccountView:
        return AccountView.model_validate(self.get(account_id))

    def find_by_api_key(self, key: str) -> Account | None:
        return self._fetch_account(_BY_KEY, hash_token(key))

    def get_or_create_by_external_id(self, outside_id: str) -> Account:
        """Return the account with this outside id, and create it if there is none."""
        while not (account := self._fetch_account(_BY_OUTSIDE_ID, outside_id)):
            row = self._build_row(outside_id, Grants())
            row.outside_id = outside_id
            with suppress(IntegrityError), self._database.session.begin() as session:
                session.add(row)
                self._audit.add_entry(session, "account_created", row.id)
        return account

    def find_end_user(self, parent: Account, name: str) -> Account | None:
        return self._fetch_account(_BY_END_USER, name, parent.id)

    def create_end_user(self, parent: Account, name: str) -> Account | None:
        """Return the end user, or None if `parent` has been erased concurrently."""
        row = self._build_row(f"{parent.name} / {name}", Grants())
        row.parent_id, row.end_user = parent.id, name
        self._database.insert_unless_present(row)
        return self.find_end_user(parent, name)

    def list_ids_with_end_users(self, account_id: str) -> list[str]:
        with self._database.session() as session:
            return list(session.scalars(_select_ids_with_end_users(account_id)))

    def list_page(
        self, list_query: AccountListQuery, only_ids: Collection[str] | None = None
    ) -> Page[AccountView]:
        query = _ACCOUNTS.with_only_columns(AccountRow.id).where(
            *_STATUS_FILTERS[list_query.status]
        )
        query = query.order_by(*_NEWEST_FIRST).limit(list_query.limit + 1).correlate(None)
        if list_query.q:
            query = query.where(build_account_filter(list_query.q))
        elif only_ids is None and list_query.status in ("all", "active"):
            # End users would dominate the list. With `parent_id IS NULL`, SQLite would use that
            # column's index, and then sort every account.
            query = query.where(AccountRow.end_user.is_(None))
        if only_ids is not None:
            query = query.where(AccountRow.id.in_(only_ids))
        if list_query.cursor:
            last = _parse_cursor(list_query.cursor)
            query = query.where(tuple_(AccountRow.created_at, AccountRow.id) < last)
        # Where the database must sort all that match, ids alone take it half the time.
        full_rows = _ACCOUNTS.where(AccountRow.id.in_(query)).order_by(*_NEWEST_FIRST)
        with self._database.engine.connect() as connection:
            result = connection.execute(full_rows, {"setting": self._settings.mode})
            rows = [self._to_account(row) for row in result]
        return Page[AccountView].from_rows(rows, list_query.limit, _format_cursor)

    def count(self, status: StatusFilter) -> int:
        top_level_count = select(func.count()).where(AccountRow.parent_id.is_(None))
        query = _ACCOUNTS.with_only_columns(func.count()).where(*_STATUS_FILTERS[status])
        with self._database.engine.connect() as connection:
            return connection.execute(top_level_count if status == "all" else query).scalar_one()

    def update_grants(self, account_id: str, grants: Grants) -> None:
        """Change only the fields that are set in `grants`."""
        account, values = self.get(account_id), self._columns.get_explicit_values(grants)
        reject_end_user(account.parent_id)
        if changes := {
            name: value for name, value in values.items() if value != getattr(account, name)
        }:
            with self._database.session.begin() as session:
                session.execute(update(AccountRow).filter_by(id=account.id).values(changes))
                detail = format_changes(changes)
                self._audit.add_entry(session, "account_changed", account.id, detail, grants.note)

    def delete(self, account: Account) -> str:
        """Delete its rows, and return the id of the erasure that servers apply to history."""
        with self._database.session.begin() as session:
            session.get(AccountRow, account.id, with_for_update=True)
            account_ids = _select_ids_with_end_users(account.id)
            erasure = ErasureRow(
                id=secrets.token_hex(8), account_ids=list(session.scalars(account_ids))
            )
            session.add(erasure)
            bans = select(BanRow.id).where(BanRow.account_id.in_(account_ids))
            session.execute(delete(EvidenceRow).where(EvidenceRow.ban_id.in_(bans)))
            for table in (
                KeyRow,
                BanRow,
                QuerySampleRow,
                AuditRow,
                OutboxRow,
                UsageRow,
                QuotaWindowRow,
            ):
                session.execute(delete(table).where(table.account_id.in_(account_ids)))
            session.execute(delete(AccountRow).filter_by(parent_id=account.id))
            session.execute(delete(AccountRow).filter_by(id=account.id))
            self._audit.add_entry(session, "account_erased", account.id)
        return erasure.id

    def set_watched_until(self, account: Account, until: datetime | None, reason: str = "") -> None:
        """`reason` goes to the audit log, unless the account was watched already."""
        change = update(AccountRow).filter_by(id=account.id, epoch=account.epoch)
        change = change.values(watched_until=until)
        with self._database.session.begin() as session:
            if reason and session.scalar(change.where(_IS_NOT_WATCHED).returning(AccountRow.id)):
                self._audit.add_entry(session, "watched", account.id, reason)
            session.execute(change)

    def _fetch_account(self, query: Executable, value: str, parent: str = "") -> Account | None:
        with self._database.engine.connect() as connection:
            values = {"value": value, "parent": parent, "setting": self._settings.mode}
            row = connection.execute(query, values).first()
        return self._to_account(row) if row else None

    def _to_account(self, row: Row[*tuple[Any, ...]]) -> Account:
        is_pending = row.max_top_k == PENDING_MAX_TOP_K
        return Account(
            id=row.id,
            name=row.name,
            outside_id=row.outside_id,
            parent_id=row.parent_id,
            end_user=row.end_user,
            end_users=row.end_users,
            max_top_k=self._settings.default_max_top_k if is_pending else row.max_top_k,
            rate_limit=row.rate_limit,
            quota=row.quota,
            profile=row.profile,
            mode=row.mode,
            rounding=row.rounding,
            epoch=row.epoch,
            watched_until=row.watched_until,
            allowlisted_until=row.allowlisted_until,
            created_at=row.created_at,
            epoch_ban_reference=row.epoch_ban_reference,
            ban_expires_at=row.ban_expires_at,
            global_mode=row.global_mode,
            billing_account_allowlisted_until=row.billing_account_allowlisted_until,
        )

    def _build_row(self, name: str, grants: Grants) -> AccountRow:
        return AccountRow(**self._columns.build_new_account(name, grants))


def _format_cursor(account: Account) -> str:
    """The cursor holds the whole sort key, so it outlives the erasure of its account."""
    return f"{account.created_at:{_CURSOR_TIME_FORMAT}}-{account.id}"


def _parse_cursor(cursor: str) -> tuple[datetime, str]:
    time, _, account_id = cursor.partition("-")
    try:
        return datetime.strptime(time, _CURSOR_TIME_FORMAT).replace(tzinfo=UTC), account_id
    except ValueError:
        raise InvalidInputError(
            "invalid_request", "The request is not valid. cursor: pass the `next` of a page."
        ) from None


def _select_ids_with_end_users(account_id: str) -> Select[str]:
    related = or_(AccountRow.id == account_id, AccountRow.parent_id == account_id)
    return select(AccountRow.id).where(related)
