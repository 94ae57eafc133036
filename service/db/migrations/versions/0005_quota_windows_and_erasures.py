"""Quota counts, and erasures that servers have yet to apply to their history."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "quota_windows",
        sa.Column("account_id", sa.String),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("used", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("account_id", name="pk_quota_windows"),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name="fk_quota_windows_account_id"
        ),
    )
    op.create_table(
        "erasures",
        sa.Column("id", sa.String),
        sa.Column("account_ids", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("is_confirmed", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_erasures"),
    )
