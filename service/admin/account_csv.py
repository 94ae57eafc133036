"""Reads the rows of an account list in CSV, as a spreadsheet saves it."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from difflib import get_close_matches

from pydantic import ValidationError

from service.schemas.admin_requests import GRANT_NAMES, MAX_TOP_K, Grants, ImportedAccount
from service.schemas.rate_limit import UNLIMITED, remove_digit_grouping

_COLUMNS = ImportedAccount.model_fields.keys()
_TEXT_COLUMNS = ("outside_id", "name", "note")
_DELIMITERS = ",;\t"
_MAX_TITLE_ROWS = 20
_MIN_TYPO_SIMILARITY = 0.65
_EXPONENT = re.compile(r"\d([.,]\d+)?E\+\d+")
_AMBIGUOUS_NUMBER = re.compile(r"\d{1,3}(\.\d{3})+")
_TOTAL_LABEL = re.compile(r"((grand|sub)[ -]?)?totals?:?|sum:?|summe:?|gesamt\w*:?|totale?s?", re.I)

Rows = Iterator[tuple[str, object]]
"""Each row's location, and its fields or a ValueError that says what is wrong with it."""


def read_csv_rows(text: str) -> Rows:
    """Rows are numbered as a spreadsheet shows them. A blank cell changes nothing."""
    text = re.sub(r"\Asep=.\s*[\r\n]", "", text)
    header_number, delimiter = _find_header(text)
    rows: list[tuple[int, list[str]]] = []
    number = 0
    try:
        for number, row in enumerate(_create_reader(text, delimiter, strict=True), 1):
            if number >= header_number and any(cells := [cell.strip() for cell in row]):
                rows.append((number, cells))
    except csv.Error as error:
        yield f"Row {number + 1}", ValueError(f"invalid CSV ({error})")
        return
    if not rows:
        return
    (header_number, header), *rows = rows
    names = list(map(_normalize_name, header))
    if problem := _find_header_problem(names, [cells for _, cells in rows]):
        yield f"Row {header_number}", ValueError(problem)
        return
    if unused := [name[:80] for name in names if name and name not in _COLUMNS]:
        logging.getLogger(__name__).warning("These columns are not used: %s", unused)
    for number, cells in rows:
        try:
            yield f"Row {number}", _parse_row(names, cells)
        except ValueError as error:
            yield f"Row {number}", error


def _create_reader(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=True)


def _find_header(text: str) -> tuple[int, str]:
    """Return the number and the delimiter of the row that names outside_id, below any title."""
    candidates = []
    for delimiter in _DELIMITERS:
        rows = _create_reader(text[: csv.field_size_limit()], delimiter, strict=False)
        for number, row in zip(range(1, _MAX_TITLE_ROWS + 2), rows, strict=False):
            if "outside_id" in map(_normalize_name, row):
                candidates.append((number, delimiter))
    return min(candidates, key=lambda candidate: candidate[0], default=(1, ","))


def _normalize_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _find_header_problem(names: list[str], rows: list[list[str]]) -> str | None:
    """The operator's own columns are ignored, but a misspelled grant would silently lose limits.

    A column counts as misspelled if its name resembles a grant's and its values fit that grant.
    """
    known = [name for name in names if name in _COLUMNS]
    if "outside_id" not in known:
        return "it must name the column outside_id"
    if len(set(known)) < len(known):
        return "it names a column twice"
    missing_grants = sorted({*GRANT_NAMES} - {*known})
    for index, name in enumerate(names):
        if name in _COLUMNS:
            continue
        for grant in get_close_matches(name, missing_grants, 1, _MIN_TYPO_SIMILARITY):
            values = {cells[index] for cells in rows if index < len(cells)} - {"", "default"}
            if 2 * sum(_is_valid_grant(grant, value) for value in values) > len(values):
                return f"{name[:80]!r} is not a known column. Name it {grant}, or remove it"
    return None


def _is_valid_grant(name: str, cell: str) -> bool:
    try:
        Grants.model_validate({name: _parse_cell(name, cell)})
    except ValidationError, ValueError:
        return False
    return True


def _parse_row(names: list[str], cells: list[str]) -> dict[str, object]:
    fields = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
    if "" in fields or any(cells[len(names) :]):
        raise ValueError("a cell is in a column with no header")
    if _EXPONENT.fullmatch(outside_id := fields.get("outside_id", "")):
        raise ValueError(f"outside_id: {outside_id} is a rounded number. Format the column as text")
    if _TOTAL_LABEL.fullmatch(outside_id) and "name" not in fields:
        raise ValueError(
            f"outside_id: {outside_id!r} looks like a row of totals. Remove the row, or give the "
            "account a `name` if it is one"
        )
    return {name: _parse_cell(name, cell) for name, cell in fields.items() if name in _COLUMNS}


def _parse_cell(name: str, cell: str) -> object:
    if name in _TEXT_COLUMNS:
        return cell
    if (cell := cell.lower()) == "default":
        return None
    if name != "max_top_k":
        return cell
    if _AMBIGUOUS_NUMBER.fullmatch(cell):
        raise ValueError(
            f"max_top_k: the point in {cell} may be a decimal point or a thousands separator. "
            "Write the number without it"
        )
    return MAX_TOP_K if cell == UNLIMITED else remove_digit_grouping(cell)
