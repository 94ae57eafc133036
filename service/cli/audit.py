"""`probewall audit`."""

from itertools import islice
from typing import Annotated

import typer

from service.admin.pagination import iterate_items
from service.cli.admin_options import AsJson, Limit, Search, open_admin, validate_options
from service.cli.output import print_rows
from service.schemas.admin_requests import AuditListQuery

_COLUMNS = ("time", "actor", "action", "account_id", "detail", "note")


def list_audit_entries(
    search: Search = "",
    action: Annotated[str | None, typer.Option(help="Only this action, such as `banned`.")] = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """Print the log of the detector's decisions and of operators' actions, newest first."""
    query = validate_options(AuditListQuery, q=search, action=action)
    with open_admin() as admin:
        rows = list(islice(iterate_items(admin.system.list_audit_entries, query), limit))
    print_rows(rows, _COLUMNS, as_json, "No entries found.")
