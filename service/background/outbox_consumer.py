"""Processes the outbox's tasks: webhook events, and deletions of history after an unban."""

from defense import HistoryUnavailableError
from service.background.webhook import Webhook
from service.db import outbox
from service.db.database import Database
from service.db.tables import OutboxRow
from service.enforcement.detector_registry import DetectorRegistry


class OutboxConsumer:
    """Each public method handles one task, and returns whether one was due."""

    def __init__(self, database: Database, webhook: Webhook, detectors: DetectorRegistry) -> None:
        self._database = database
        self._webhook = webhook
        self._detectors = detectors

    def deliver_next_event(self) -> bool:
        return outbox.process_next(self._database, "announce", self._webhook.deliver)

    def delete_next_history(self) -> bool:
        return outbox.process_next(self._database, "forget", self._delete_history)

    def _delete_history(self, task: OutboxRow) -> bool:
        try:
            self._detectors.delete_history(task.account_id, task.payload["epoch"])
        except HistoryUnavailableError:
            return False
        return True
