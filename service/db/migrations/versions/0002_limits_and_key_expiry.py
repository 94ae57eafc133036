"""An account's own limits, and keys that end."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("accounts", sa.Column("rate_limit", sa.String))
    op.add_column("accounts", sa.Column("quota", sa.String))
    op.add_column("keys", sa.Column("expires_at", sa.DateTime))
