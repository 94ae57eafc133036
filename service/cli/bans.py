"""`probewall bans`."""

from itertools import islice
from typing import Annotated

import typer

from service.admin.pagination import iterate_items
from service.cli.admin_options import (
    AccountId,
    AsJson,
    Hours,
    Limit,
    Note,
    Search,
    open_admin,
    validate_options,
)
from service.cli.output import print_rows
from service.schemas.admin_requests import AuditedRequest, BanListQuery, ExpiryRequest

app = typer.Typer(help="List, explain, add and lift bans.", no_args_is_help=True)

_COLUMNS = (
    "reference",
    "account_id",
    "account_name",
    "state",
    "created_at",
    "expires_at",
    "reason",
)


@app.command("list")
def list_bans(
    search: Search = "",
    state: Annotated[
        str, typer.Option(help="active, shadow, expired, lifted or all. `open` is the first two.")
    ] = "open",
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List bans with their reasons, newest first."""
    query = validate_options(BanListQuery, q=search, state=state)
    with open_admin() as admin:
        rows = list(islice(iterate_items(admin.bans.list_page, query), limit))
    print_rows(rows, _COLUMNS, as_json, "No bans found.")


@app.command("show")
def show_ban(
    reference: Annotated[
        str, typer.Argument(metavar="REFERENCE", help="As the customer quotes it.")
    ],
) -> None:
    """Print a ban as JSON, with its evidence and the other accounts of its campaign."""
    with open_admin() as admin:
        print(admin.bans.get_details(reference).model_dump_json(indent=2))


@app.command("add")
def create_ban(account_id: AccountId, hours: Hours = None, note: Note = "") -> None:
    """Ban an account, at once. This replaces any other ban, and any allowlist entry."""
    with open_admin() as admin:
        ban = admin.bans.create(account_id, validate_options(ExpiryRequest, hours=hours, note=note))
    print(f"{account_id} is banned ({ban.reference}).")


@app.command("lift")
def lift_ban(account_id: AccountId, note: Note = "") -> None:
    """Lift an account's ban. It starts again with an empty history."""
    with open_admin() as admin:
        admin.bans.lift(account_id, validate_options(AuditedRequest, note=note))
    print(f"{account_id} is served again.")
