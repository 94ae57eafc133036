"""Posts signed ban events to the operator's webhook."""

import hashlib
import hmac
import json
import logging
import time

import httpx

from service.db.audit import AuditRepository
from service.db.tables import OutboxRow
from service.settings import Settings

logger = logging.getLogger(__name__)

_MAX_ATTEMPTS = 36
"""The backoff doubles from a second to an hour, so these span about a day."""
_TIMEOUT_SECONDS = 10


class Webhook:
    def __init__(self, settings: Settings, audit: AuditRepository) -> None:
        self._url = settings.webhook_url
        self._secret = settings.webhook_secret
        self._audit = audit

    def deliver(self, task: OutboxRow) -> bool:
        """Post the task's event once. Return False if it should be retried."""
        if not self._url or not self._secret:
            return True
        body, timestamp = json.dumps(task.payload).encode(), str(int(time.time()))
        key = self._secret.get_secret_value().encode()
        signature = hmac.new(key, f"{timestamp}.".encode() + body, hashlib.sha256).hexdigest()
        headers = {
            "Content-Type": "application/json",
            "X-Probewall-Timestamp": timestamp,
            "X-Probewall-Signature": f"sha256={signature}",
        }
        url = str(self._url.get_secret_value())
        try:
            with httpx.stream(
                "POST", url, content=body, headers=headers, timeout=_TIMEOUT_SECONDS
            ) as response:
                if response.is_success:
                    return True
                cause = f"status {response.status_code}"
        except httpx.HTTPError as error:
            cause = type(error).__name__  # The message may contain the URL, which may be secret.
        detail = f"Attempt {task.attempts} to send {task.payload['id']} failed: {cause}."
        logger.warning("Webhook: %s", detail)
        if is_last_attempt := task.attempts >= _MAX_ATTEMPTS:
            self._audit.commit_entry(
                "webhook_failed", task.account_id, f"{detail} It was the last."
            )
        return is_last_attempt
