"""`probewall keys`."""

import sys
from typing import Annotated

import typer

from service.cli.admin_options import AccountId, AsJson, Note, open_admin, validate_options
from service.cli.output import print_rows
from service.schemas.admin_requests import KeyRotationRequest
from service.schemas.admin_responses import KeyView

app = typer.Typer(help="List, rotate and revoke an account's keys.", no_args_is_help=True)


@app.command("list")
def list_keys(account_id: AccountId, as_json: AsJson = False) -> None:
    """List an account's keys, newest first."""
    with open_admin() as admin:
        rows = admin.accounts.list_keys(account_id).items
    print_rows(rows, list(KeyView.model_fields), as_json, "No keys.")


@app.command("rotate")
def rotate_key(
    account_id: AccountId,
    grace_seconds: Annotated[int, typer.Option(help="How long the old keys still work.")] = 0,
    note: Note = "",
) -> None:
    """Issue a new key, and expire the others. Standard output gets only the key."""
    rotation = validate_options(KeyRotationRequest, grace_seconds=grace_seconds, note=note)
    with open_admin() as admin:
        new_key = admin.accounts.rotate_key(account_id, rotation)
    print(f"Issued {new_key.key_id}. The key is shown only once.", file=sys.stderr)
    print(new_key.api_key)


@app.command("revoke")
def revoke_key(
    account_id: AccountId,
    key_id: Annotated[str, typer.Argument(metavar="KEY_ID", help="As `list` shows it.")],
) -> None:
    """Revoke one key, at once."""
    with open_admin() as admin:
        admin.accounts.revoke_key(account_id, key_id)
    print(f"{key_id} is revoked.")
