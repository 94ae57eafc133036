"""The server's log: one JSON object per line, with the fields of the current request."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

_REQUEST_FIELDS: ContextVar[dict[str, object]] = ContextVar("request")


def start_request_context(request_id: str) -> dict[str, object]:
    """Return the mutable fields that are added to each line of this task and of its jobs."""
    fields: dict[str, object] = {"request_id": request_id}
    _REQUEST_FIELDS.set(fields)
    return fields


def add_request_fields(**fields: object) -> None:
    _REQUEST_FIELDS.get({}).update(fields)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_REQUEST_FIELDS.get({}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logging(level: str) -> None:
    """Log to stderr as JSON. `level` applies to `service`; libraries log at WARNING or above."""
    handler, level_number = logging.StreamHandler(), logging.getLevelNamesMapping()[level.upper()]
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=max(level_number, logging.WARNING), force=True)
    logging.getLogger("service").setLevel(level_number)
    logging.captureWarnings(True)
