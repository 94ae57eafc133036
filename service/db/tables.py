"""The schema. A change here needs a migration beside it."""

from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    MetaData,
    TypeDecorator,
    UniqueConstraint,
    bindparam,
    false,
    true,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from service.schemas.clock import now

PENDING_MAX_TOP_K = 0


class UtcDateTime(TypeDecorator[datetime]):
    """A UTC time, stored without a zone because SQLite has none."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


NOW = bindparam("now", type_=UtcDateTime, callable_=now)
"""The time at which a statement runs, for one that is built once."""


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
        }
    )


class AccountRow(Base):
    """An end user is an account too, which has its parent's grants, limits and bill."""

    __tablename__ = "accounts"
    __table_args__ = (Index("ix_accounts_parent_id", "parent_id", "end_user", unique=True),)

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    outside_id: Mapped[str | None] = mapped_column(unique=True)
    """The gateway's id for this account."""
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("accounts.id"))
    end_user: Mapped[str | None]
    """The parent's id for this end user."""
    end_users: Mapped[bool] = mapped_column(server_default=false())
    """Whether it may name end users."""
    max_top_k: Mapped[int]
    """PENDING_MAX_TOP_K until the first server starts and stores its default."""
    rate_limit: Mapped[str | None]
    quota: Mapped[str | None]
    """None follows the setting, as for the rate limit."""
    epoch: Mapped[int] = mapped_column(default=0)
    """Incremented when a ban ends. It is part of the history's key, so all replicas start anew."""
    profile: Mapped[str | None]
    mode: Mapped[str | None]
    """None follows the deployment, as for the profile."""
    rounding: Mapped[bool] = mapped_column(server_default=true())
    watched_until: Mapped[datetime | None] = mapped_column(UtcDateTime, index=True)
    allowlisted_until: Mapped[datetime | None] = mapped_column(UtcDateTime, index=True)
    """NEVER for an entry that does not expire."""
    created_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now, index=True)


class KeyRow(Base):
    __tablename__ = "keys"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    account_id: Mapped[str] = mapped_column(ForeignKey(AccountRow.id), index=True)
    created_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    expires_at: Mapped[datetime | None] = mapped_column(UtcDateTime)
    """Revoking a key sets this, and keeps the row."""

    @property
    def id(self) -> str:
        return f"key_{self.sha256[:12]}"


class BanRow(Base):
    """In force until it is lifted or expires, unless it is a shadow ban."""

    __tablename__ = "bans"
    # However many requests and replicas see one attack, there is one record of it.
    __table_args__ = (UniqueConstraint("account_id", "epoch", "shadow"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    reference: Mapped[str] = mapped_column(unique=True)
    account_id: Mapped[str] = mapped_column(ForeignKey(AccountRow.id))
    epoch: Mapped[int]
    shadow: Mapped[bool]
    detector: Mapped[str | None]
    """The detector's version, or None for an operator's ban."""
    reason: Mapped[str]
    figures: Mapped[dict[str, float]] = mapped_column(JSON)
    created_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    expires_at: Mapped[datetime | None] = mapped_column(UtcDateTime)
    lifted_at: Mapped[datetime | None] = mapped_column(UtcDateTime)


class EvidenceRow(Base):
    """A query whose evidence led to a ban. It holds no pixels, and stays as long as the ban."""

    __tablename__ = "clues"

    id: Mapped[int] = mapped_column(primary_key=True)
    ban_id: Mapped[int] = mapped_column(ForeignKey(BanRow.id), index=True)
    time: Mapped[datetime] = mapped_column(UtcDateTime)
    signal: Mapped[str]
    finding: Mapped[str]
    weight: Mapped[float]
    evidence: Mapped[float]


class QuerySampleRow(Base):
    """The thumbnail and fingerprint of a query that added evidence. It expires."""

    __tablename__ = "exhibits"

    id: Mapped[int] = mapped_column(primary_key=True)
    account_id: Mapped[str] = mapped_column(ForeignKey(AccountRow.id), index=True)
    epoch: Mapped[int]
    shadow: Mapped[bool]
    created_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now, index=True)
    fingerprint: Mapped[bytes | None]
    change: Mapped[bytes | None]
    thumbnail: Mapped[bytes | None]
    """All three are as `service.images.thumbnails.serialize_array` writes them."""


class AuditRow(Base):
    __tablename__ = "audit"

    id: Mapped[int] = mapped_column(primary_key=True)
    time: Mapped[datetime] = mapped_column(UtcDateTime, default=now, index=True)
    actor: Mapped[str]
    action: Mapped[str] = mapped_column(index=True)
    account_id: Mapped[str | None] = mapped_column(index=True)
    ban_reference: Mapped[str | None]
    detail: Mapped[str]
    note: Mapped[str]


class OutboxRow(Base):
    """A task committed with a change, which any server retries until it is done."""

    __tablename__ = "chores"

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    account_id: Mapped[str]
    payload: Mapped[dict[str, Any]] = mapped_column(JSON)
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now, index=True)


class TrafficStatsRow(Base):
    """One process's traffic counts for an interval of ten seconds."""

    __tablename__ = "activity"

    second: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    process: Mapped[str] = mapped_column(primary_key=True)
    queries: Mapped[int]
    refusals: Mapped[int]
    bans: Mapped[int]
    requests: Mapped[int]
    seconds: Mapped[float]
    slowest: Mapped[float]


class UsageRow(Base):
    __tablename__ = "usage"

    account_id: Mapped[str] = mapped_column(ForeignKey(AccountRow.id), primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    served: Mapped[int] = mapped_column(BigInteger)
    refused: Mapped[int] = mapped_column(BigInteger)


class QuotaWindowRow(Base):
    __tablename__ = "quota_windows"

    account_id: Mapped[str] = mapped_column(ForeignKey(AccountRow.id), primary_key=True)
    started_at: Mapped[datetime] = mapped_column(UtcDateTime)
    used: Mapped[int] = mapped_column(BigInteger)
    """Images served since `started_at`, and those in flight."""


class ErasureRow(Base):
    """Tells every server to erase the history of deleted accounts."""

    __tablename__ = "erasures"

    id: Mapped[str] = mapped_column(primary_key=True)
    account_ids: Mapped[list[str]] = mapped_column(JSON)
    created_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    is_confirmed: Mapped[bool] = mapped_column(default=False)
    """A server has erased them from its history store."""


class DashboardSessionRow(Base):
    __tablename__ = "logins"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime] = mapped_column(UtcDateTime)


class SharedValueRow(Base):
    __tablename__ = "shared_values"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]
