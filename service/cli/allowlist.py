"""`probewall allowlist`."""

import typer

from service.admin.pagination import iterate_items
from service.cli.admin_options import AccountId, AsJson, Hours, Note, open_admin, validate_options
from service.cli.output import print_rows
from service.schemas.admin_requests import AccountListQuery, AuditedRequest, ExpiryRequest

app = typer.Typer(help="Exempt accounts from the detector.", no_args_is_help=True)


@app.command("list")
def list_entries(as_json: AsJson = False) -> None:
    """List the allowlisted accounts."""
    with open_admin() as admin:
        rows = list(iterate_items(admin.accounts.list_page, AccountListQuery(status="allowlisted")))
    print_rows(rows, ("id", "name", "allowlist_expires_at"), as_json, "The allowlist is empty.")


@app.command("add")
def add_entry(account_id: AccountId, hours: Hours = None, note: Note = "") -> None:
    """Lift any ban of an account, and exempt it from the detector."""
    with open_admin() as admin:
        admin.bans.add_to_allowlist(
            account_id, validate_options(ExpiryRequest, hours=hours, note=note)
        )
    print(f"{account_id} is allowlisted.")


@app.command("remove")
def remove_entry(account_id: AccountId, note: Note = "") -> None:
    """Remove an account from the allowlist."""
    with open_admin() as admin:
        admin.bans.remove_from_allowlist(account_id, validate_options(AuditedRequest, note=note))
    print(f"{account_id} is no longer allowlisted.")
