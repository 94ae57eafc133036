"""The service's notion of time: always UTC."""

from datetime import UTC, datetime

NEVER = datetime(9999, 1, 1, tzinfo=UTC)
"""The expiry of an entry that does not expire."""


def now() -> datetime:
    return datetime.now(UTC)
