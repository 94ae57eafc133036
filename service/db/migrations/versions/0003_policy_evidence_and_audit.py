"""Policy for each account, bans that end and explain themselves, and the dashboard's records."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("accounts", sa.Column("profile", sa.String))
    op.add_column("accounts", sa.Column("mode", sa.String))
    op.add_column(
        "accounts", sa.Column("rounding", sa.Boolean, nullable=False, server_default=sa.true())
    )
    op.add_column("accounts", sa.Column("allowlisted_until", sa.DateTime))
    for column in ("watched_until", "allowlisted_until"):
        op.create_index(f"ix_accounts_{column}", "accounts", [column])
    op.add_column("bans", sa.Column("expires_at", sa.DateTime))
    op.create_table(
        "clues",
        sa.Column("id", sa.Integer),
        sa.Column("ban_id", sa.Integer, nullable=False, index=True),
        sa.Column("time", sa.DateTime, nullable=False),
        sa.Column("signal", sa.String, nullable=False),
        sa.Column("finding", sa.String, nullable=False),
        sa.Column("weight", sa.Double, nullable=False),
        sa.Column("evidence", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_clues"),
        sa.ForeignKeyConstraint(["ban_id"], ["bans.id"], name="fk_clues_ban_id"),
    )
    op.create_table(
        "exhibits",
        sa.Column("id", sa.Integer),
        sa.Column("account_id", sa.String, nullable=False, index=True),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("shadow", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
        sa.Column("fingerprint", sa.LargeBinary),
        sa.Column("change", sa.LargeBinary),
        sa.Column("thumbnail", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id", name="pk_exhibits"),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"], name="fk_exhibits_account_id"),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer),
        sa.Column("time", sa.DateTime, nullable=False, index=True),
        sa.Column("actor", sa.String, nullable=False),
        sa.Column("action", sa.String, nullable=False, index=True),
        sa.Column("account_id", sa.String, index=True),
        sa.Column("ban_reference", sa.String),
        sa.Column("detail", sa.String, nullable=False),
        sa.Column("note", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
    )
    op.create_table(
        "chores",
        sa.Column("id", sa.Integer),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("account_id", sa.String, nullable=False),
        sa.Column("payload", sa.JSON, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False, index=True),
        sa.PrimaryKeyConstraint("id", name="pk_chores"),
    )
    op.create_table(
        "activity",
        sa.Column("second", sa.BigInteger),
        sa.Column("process", sa.String),
        *(
            sa.Column(name, sa.Integer, nullable=False)
            for name in ("queries", "refusals", "bans", "requests")
        ),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("seconds", "slowest")),
        sa.PrimaryKeyConstraint("second", "process", name="pk_activity"),
    )
    op.create_table(
        "logins",
        sa.Column("sha256", sa.String),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("sha256", name="pk_logins"),
    )
