"""A transactional outbox: tasks committed with a change, which any replica then processes."""

import secrets
from collections.abc import Callable
from datetime import timedelta
from typing import Literal

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from service.db.database import Database
from service.db.tables import OutboxRow
from service.schemas.admin_responses import BanView
from service.schemas.clock import now

TaskKind = Literal["announce", "forget"]
"""The stored names for a webhook event and for the deletion of a history."""

_LEASE_DURATION = timedelta(minutes=1)
"""If a replica dies during a task, another one retries it after this long."""
_MAX_BACKOFF_SECONDS = 3600


def enqueue_webhook_event(session: Session, event_type: str, ban: BanView) -> None:
    event = {"id": f"evt_{secrets.token_hex(12)}", "type": event_type}
    payload = event | {"ban": ban.model_dump(mode="json")}
    session.add(OutboxRow(kind="announce", account_id=ban.account_id, payload=payload))


def enqueue_history_deletion(session: Session, account_id: str, epoch: int) -> None:
    """The task deletes the history of `epoch`, and the account's cross-account entries."""
    session.add(OutboxRow(kind="forget", account_id=account_id, payload={"epoch": epoch}))


def process_next(database: Database, kind: TaskKind, handle: Callable[[OutboxRow], bool]) -> bool:
    """Claim the earliest due task of `kind`, and pass it to `handle`.

    Args:
        handle: Returns whether the task is done. If not, it is retried with exponential backoff.

    Returns:
        Whether a task was due.
    """
    due = select(OutboxRow).filter_by(kind=kind).where(OutboxRow.due_at <= now())
    with database.session.begin() as session:
        if not (task := session.scalar(due.order_by(OutboxRow.due_at, OutboxRow.id).limit(1))):
            return False
        unclaimed = update(OutboxRow).filter_by(id=task.id, attempts=task.attempts)
        claim = unclaimed.values(attempts=task.attempts + 1, due_at=now() + _LEASE_DURATION)
        if not session.scalar(claim.returning(OutboxRow.id)):
            return True
    is_done = handle(task)
    backoff = timedelta(seconds=min(2 ** (task.attempts - 1), _MAX_BACKOFF_SECONDS))
    statement = delete(OutboxRow) if is_done else update(OutboxRow).values(due_at=now() + backoff)
    with database.session.begin() as session:
        session.execute(statement.filter_by(id=task.id))
    return True
