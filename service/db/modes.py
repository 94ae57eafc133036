"""The global mode. A runtime override is stored in SQL, so that it applies to every replica."""

from typing import cast

from sqlalchemy import delete, select

from service.db import shared_values
from service.db.audit import AuditRepository
from service.db.database import Database
from service.db.tables import SharedValueRow
from service.schemas.admin_requests import ModeChangeRequest
from service.schemas.policy import Mode

_OVERRIDE_KEY, _SETTING_KEY = "mode", "mode_setting"
MODE_OVERRIDE = select(SharedValueRow.value).filter_by(name=_OVERRIDE_KEY)


class ModeRepository:
    def __init__(self, database: Database, audit: AuditRepository, setting: Mode) -> None:
        self._database = database
        self._audit = audit
        self._setting = setting

    def get_current(self) -> Mode:
        """Return the override, or else this process's setting."""
        return self._read_mode(_OVERRIDE_KEY) or self._setting

    def get_served(self) -> Mode:
        """Return the mode of the server that started last, whose settings a command may lack."""
        return self._read_mode(_OVERRIDE_KEY) or self._read_mode(_SETTING_KEY) or self._setting

    def set_override(self, request: ModeChangeRequest) -> None:
        previous_mode = self.get_served()
        shared_values.get_or_insert_value(self._database, _OVERRIDE_KEY, request.mode)
        with self._database.session.begin() as session:
            session.merge(SharedValueRow(name=_OVERRIDE_KEY, value=request.mode))
            detail = f"From {previous_mode} to {request.mode}."
            self._audit.add_entry(session, "mode_switched", None, detail, request.note)

    def publish_setting(self) -> None:
        """At start-up: store PROBEWALL_MODE, and delete the override if the setting has changed."""
        stored = shared_values.get_or_insert_value(self._database, _SETTING_KEY, self._setting)
        if stored == self._setting:
            return
        detail = f"From {self.get_served()} to {self._setting}, as PROBEWALL_MODE has changed."
        with self._database.session.begin() as session:
            session.execute(delete(SharedValueRow).filter_by(name=_OVERRIDE_KEY))
            session.merge(SharedValueRow(name=_SETTING_KEY, value=self._setting))
            self._audit.add_entry(session, "mode_switched", None, detail)

    def _read_mode(self, key: str) -> Mode | None:
        return cast("Mode | None", shared_values.read_value(self._database, key))
