"""End users of trusted accounts, and counts for billing."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column(
        "accounts", sa.Column("end_users", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("accounts", sa.Column("end_user", sa.String))
    # SQLite takes a new foreign key only as part of a new column.
    op.execute(
        "ALTER TABLE accounts ADD COLUMN parent_id VARCHAR "
        "CONSTRAINT fk_accounts_parent_id REFERENCES accounts (id)"
    )
    op.create_index("ix_accounts_parent_id", "accounts", ["parent_id", "end_user"], unique=True)
    op.create_table(
        "usage",
        sa.Column("account_id", sa.String),
        sa.Column("day", sa.Date),
        sa.Column("served", sa.BigInteger, nullable=False),
        sa.Column("refused", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("account_id", "day", name="pk_usage"),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"], name="fk_usage_account_id"),
    )
