"""Accounts, keys, bans and shared values."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("id", sa.String),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("outside_id", sa.String),
        sa.Column("max_top_k", sa.Integer, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("watched_until", sa.DateTime),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_accounts"),
        sa.UniqueConstraint("outside_id", name="uq_accounts_outside_id"),
        sa.Index("ix_accounts_created_at", "created_at"),
    )
    op.create_table(
        "keys",
        sa.Column("sha256", sa.String),
        sa.Column("account_id", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("sha256", name="pk_keys"),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"], name="fk_keys_account_id"),
        sa.Index("ix_keys_account_id", "account_id"),
    )
    op.create_table(
        "bans",
        sa.Column("id", sa.Integer),
        sa.Column("reference", sa.String, nullable=False),
        sa.Column("account_id", sa.String, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("shadow", sa.Boolean, nullable=False),
        sa.Column("detector", sa.String),
        sa.Column("reason", sa.String, nullable=False),
        sa.Column("figures", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("lifted_at", sa.DateTime),
        sa.PrimaryKeyConstraint("id", name="pk_bans"),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"], name="fk_bans_account_id"),
        sa.UniqueConstraint("reference", name="uq_bans_reference"),
        sa.UniqueConstraint("account_id", "epoch", "shadow", name="uq_bans_account_id"),
    )
    op.create_table(
        "shared_values",
        sa.Column("name", sa.String),
        sa.Column("value", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_shared_values"),
    )
