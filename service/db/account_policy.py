"""Maps an account's grants to columns, and formats their changes for the audit log."""

import secrets
from functools import cached_property
from typing import Any

from sqlalchemy import update

from service.db import shared_values
from service.db.database import Database
from service.db.tables import PENDING_MAX_TOP_K, AccountRow, SharedValueRow
from service.errors import InvalidInputError
from service.schemas.admin_requests import GRANT_NAMES, Grants
from service.settings import Settings

_DEFAULT_MAX_TOP_K = "default_max_top_k"


def publish_default_max_top_k(database: Database, default: int) -> None:
    """At a server's start: share its default with commands, which may lack its settings."""
    shared_values.get_or_insert_value(database, _DEFAULT_MAX_TOP_K, str(default))
    with database.session.begin() as session:
        session.merge(SharedValueRow(name=_DEFAULT_MAX_TOP_K, value=str(default)))
        pending = update(AccountRow).filter_by(max_top_k=PENDING_MAX_TOP_K)
        session.execute(pending.values(max_top_k=default))


class GrantColumns:
    def __init__(self, database: Database, settings: Settings, is_command: bool) -> None:
        self._is_command = is_command
        self._database = database
        self._settings = settings

    def build_new_account(self, name: str, grants: Grants) -> dict[str, Any]:
        return {"id": f"acc_{secrets.token_hex(8)}", "name": name, **self._get_all_values(grants)}

    def get_explicit_values(self, grants: Grants) -> dict[str, Any]:
        """Return the columns for the fields set in `grants`, or raise InvalidInputError."""
        if grants.profile == "paper" and not shared_values.has_paper_rho(
            self._database, self._settings
        ):
            raise InvalidInputError(
                "profile_not_ready",
                "The paper profile needs `probewall train-encoder` and `probewall calibrate`.",
            )
        return {
            k: v for k, v in self._get_all_values(grants).items() if k in grants.model_fields_set
        }

    @cached_property
    def _default_max_top_k(self) -> int:
        """A command takes the default of the server that started last."""
        if self._is_command:
            if published := shared_values.read_value(self._database, _DEFAULT_MAX_TOP_K):
                return int(published)
            if "default_max_top_k" not in self._settings.model_fields_set:
                return PENDING_MAX_TOP_K
        return self._settings.default_max_top_k

    def _get_all_values(self, grants: Grants) -> dict[str, Any]:
        return {name: getattr(grants, name) for name in GRANT_NAMES} | {
            "max_top_k": grants.max_top_k or self._default_max_top_k,
            "rounding": grants.rounding is not False,
            "end_users": bool(grants.end_users),
        }


def format_changes(changes: dict[str, Any], omit_defaults: bool = False) -> str:
    """Return `name: value` pairs. None is shown as `default`, unless `omit_defaults`."""
    if changes.get("max_top_k") == PENDING_MAX_TOP_K:
        changes = changes | {"max_top_k": None}
    return ", ".join(
        f"{name}: {_format_value(value)}"
        for name, value in changes.items()
        if value is not None or not omit_defaults
    )


def _format_value(value: object) -> str:
    if value is None:
        return "default"
    return str(value).lower() if isinstance(value, bool) else str(value)
