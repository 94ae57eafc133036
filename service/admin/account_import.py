"""Reads a list of accounts: CSV as a spreadsheet saves it, or JSON Lines."""

import io
import json
from pathlib import Path

from pydantic import ValidationError

from service.admin.account_csv import Rows, read_csv_rows
from service.errors import SetupError
from service.schemas.admin_requests import ImportedAccount
from service.settings import MIB
from service.text_files import decode_text

_MAX_MB = 50
_MAX_REPORTED_ERRORS = 20


def read_accounts(path: Path) -> dict[str, ImportedAccount]:
    """Return the rows by their location in the file, or raise SetupError with the first errors."""
    with path.open("rb") as file:
        if len(data := file.read(_MAX_MB * MIB + 1)) > _MAX_MB * MIB:
            raise SetupError(f"{path} is over the limit of {_MAX_MB} MB. Split it.")
    if "\0" in (text := decode_text(data)):
        raise SetupError(f"{path} is not text. Save it as CSV in UTF-8, or as JSON Lines.")
    accounts: dict[str, ImportedAccount] = {}
    locations: dict[str, str] = {}
    errors = []
    rows = _read_json_lines(text) if text.lstrip().startswith(("{", "[")) else read_csv_rows(text)
    for location, fields in rows:
        try:
            account = accounts[location] = _validate_account(fields)
            if (first := locations.setdefault(account.outside_id, location)) != location:
                raise ValueError(f"outside_id: duplicate of {first.lower()}")
        except ValueError as error:
            errors.append(f"{location}: {error}.")
        if len(errors) == _MAX_REPORTED_ERRORS:
            break
    if errors:
        raise SetupError("\n".join([f"Cannot import {path}.", *errors, "Nothing was changed."]))
    if not accounts:
        raise SetupError(f"{path} lists no accounts.")
    return accounts


def _validate_account(fields: object) -> ImportedAccount:
    if isinstance(fields, ValueError):
        raise fields
    try:
        return ImportedAccount.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        field_path = (ascii(name)[1:-1] for name in map(str, problem["loc"]))
        raise ValueError(": ".join([*field_path, problem["msg"]])) from None


def _read_json_lines(text: str) -> Rows:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip():
                yield f"Line {number}", json.loads(line)
        except ValueError, RecursionError:
            yield f"Line {number}", ValueError("expected one complete JSON object")
