"""`probewall accounts`."""

import json
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from service.admin.csv_export import iterate_csv_chunks
from service.admin.facade import open_command_admin
from service.admin.pagination import iterate_items
from service.cli.admin_options import (
    AccountId,
    AsJson,
    Limit,
    Note,
    Search,
    open_admin,
    validate_options,
)
from service.cli.output import print_rows
from service.errors import SetupError
from service.schemas.admin_requests import (
    GRANT_NAMES,
    AccountListQuery,
    AuditedRequest,
    Grants,
    NewAccount,
    UsageListQuery,
)
from service.schemas.admin_responses import UsageView
from service.settings import load_settings

app = typer.Typer(help="Create, import, inspect, limit and erase accounts.", no_args_is_help=True)

_CONFIRMATION_SECONDS = 5
_COLUMNS = ("id", "name", "status", "max_top_k", "created_at")
_MaxTopK = Annotated[int | None, typer.Option(help="The maximum number of scores per response.")]
_RateLimit = Annotated[str | None, typer.Option(help="Images, as in 20/second, or `unlimited`.")]
_Quota = Annotated[str | None, typer.Option(help="Images, as in 100000/month, or `unlimited`.")]
_Profile = Annotated[str | None, typer.Option(help="balanced, strict or paper.")]
_Mode = Annotated[str | None, typer.Option(help="enforce, shadow or off.")]
_Rounding = Annotated[bool | None, typer.Option(help="Round its scores while it is watched.")]
_EndUsers = Annotated[bool | None, typer.Option(help="Trust it to name its end users.")]


@app.command("create")
def create_account(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who the account is for.")],
    max_top_k: _MaxTopK = None,
    rate_limit: _RateLimit = None,
    quota: _Quota = None,
    profile: _Profile = None,
    mode: _Mode = None,
    rounding: _Rounding = None,
    end_users: _EndUsers = None,
    note: Note = "",
    count: Annotated[int, typer.Option(min=1, max=100_000, help="Accounts to create.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Create an account. Standard output gets its key and nothing else."""
    grants = _collect_grants(max_top_k, rate_limit, quota, profile, mode, rounding, end_users)
    new_account = validate_options(NewAccount, name=name, note=note, **grants)
    with open_admin() as admin:
        for _number in range(count):
            credentials = admin.accounts.create(new_account.name, new_account)
            if as_json:
                print(json.dumps(credentials.model_dump()))
            else:
                print(f"Created {credentials.id}. Its key is shown only once.", file=sys.stderr)
                print(credentials.api_key)


@app.command("import")
def import_accounts(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="CSV or JSON Lines.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and change nothing.")] = False,
    note: Note = "",
) -> None:
    """Create or change the accounts that a gateway names: all of the file's, or none.

    Each row has an outside_id, and may have a name, a note and any grants, such as quota.
    """
    note = validate_options(AuditedRequest, note=note).note
    with open_admin() as admin:
        outcomes = admin.accounts.import_file(file, note, dry_run)
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    print(f"A real run would give: {counts}." if dry_run else f"Imported: {counts}.")


@app.command("usage")
def list_usage(
    since: Annotated[str | None, typer.Option(help="The first day in UTC: 2027-01-01.")] = None,
    until: Annotated[str | None, typer.Option(help="The last day, which is included.")] = None,
    search: Search = "",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Count the images that each account was served and refused, for billing."""
    days = {name: day for name, day in (("since", since), ("until", until)) if day}
    query, columns = (
        validate_options(UsageListQuery, q=search, **days),
        list(UsageView.model_fields),
    )
    with open_admin() as admin:
        rows = list(iterate_items(admin.accounts.list_usage, query))
    if as_csv:
        sys.stdout.buffer.writelines(chunk.encode() for chunk in iterate_csv_chunks(columns, rows))
    else:
        print_rows(rows, columns, as_json, "No account sent an image in that period.")


@app.command("list")
def list_accounts(
    search: Search = "",
    status: Annotated[str, typer.Option(help="active, watched, banned or allowlisted.")] = "all",
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List accounts, newest first."""
    query = validate_options(AccountListQuery, q=search, status=status)
    with open_admin() as admin:
        rows = list(islice(iterate_items(admin.accounts.list_page, query), limit))
    hint = "" if search or status != "all" else " Create one: probewall accounts create NAME"
    print_rows(rows, _COLUMNS, as_json, f"No accounts found.{hint}")


@app.command("show")
def show_account(account_id: AccountId) -> None:
    """Print one account as JSON."""
    with open_admin() as admin:
        print(admin.accounts.get(account_id).model_dump_json(indent=2))


@app.command("grant")
def update_grants(
    account_id: AccountId,
    max_top_k: Annotated[
        int | None,
        typer.Argument(metavar="SCORES", help="The maximum number of scores per response."),
    ] = None,
    rate_limit: _RateLimit = None,
    quota: _Quota = None,
    profile: _Profile = None,
    mode: _Mode = None,
    rounding: _Rounding = None,
    end_users: _EndUsers = None,
    note: Note = "",
) -> None:
    """Change an account's grants, and print it. `default` follows the deployment."""
    grants = _collect_grants(max_top_k, rate_limit, quota, profile, mode, rounding, end_users)
    with open_admin() as admin:
        request = validate_options(Grants, note=note, **grants)
        print(admin.accounts.update_grants(account_id, request).model_dump_json(indent=2))


@app.command("erase")
def erase_account(
    account_id: AccountId,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Permanently delete an account with its keys, its bans and its history."""
    from defense import HistoryUnavailableError
    from service.enforcement.detector_registry import open_history_store

    settings = load_settings()
    # Without Redis, the history is in the server's process, which erases it when it is notified.
    history_store = open_history_store(settings) if settings.redis_url else None
    with open_command_admin(settings, history_store) as admin:
        name = admin.accounts.get(account_id).name
        if not yes:
            typer.confirm(f"Permanently erase {account_id} ({name})?", abort=True)
        try:
            is_complete = admin.accounts.erase(account_id, _CONFIRMATION_SECONDS)
        except HistoryUnavailableError as error:
            raise SetupError(str(error)) from error
    if is_complete:
        print(f"{account_id} is erased.")
    else:
        print(
            f"{account_id} is erased from the database. No server confirmed erasing its history "
            f"within {_CONFIRMATION_SECONDS} seconds. A stopped server holds none, and history in "
            "Redis is erased as soon as a server runs."
        )


def _collect_grants(*values: object) -> dict[str, object]:
    """Return the options that were passed. `values` are in the order of GRANT_NAMES."""
    return {
        name: None if value == "default" else value
        for name, value in zip(GRANT_NAMES, values, strict=True)
        if value is not None
    }
