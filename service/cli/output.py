"""Prints rows as a table or as JSON."""

import re
import shutil
import sys
import textwrap
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel
from pydantic_core import to_json

_PROSE_COLUMNS = ("reason", "detail", "note")


def print_rows(
    rows: Sequence[BaseModel], columns: Sequence[str], as_json: bool, empty_message: str
) -> None:
    """Print `columns` of `rows`, or with `as_json` all of their fields."""
    if as_json:
        print(to_json(rows, indent=2).decode())
        return
    if not rows:
        print(empty_message)
        return
    # Ids are copied into other commands, so in a terminal only prose wraps, on lines of its own.
    wrapped_columns = [name for name in columns if name in _PROSE_COLUMNS and sys.stdout.isatty()]
    table_columns = [name for name in columns if name not in wrapped_columns]
    table = [
        table_columns,
        *([_format_cell(getattr(row, name)) for name in table_columns] for row in rows),
    ]
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    heading, *lines = (
        "  ".join(map(str.ljust, cells, widths, strict=True)).rstrip() for cells in table
    )
    print(heading)
    for row, line in zip(rows, lines, strict=True):
        print(line)
        for name in wrapped_columns:
            for part in textwrap.wrap(
                _format_cell(getattr(row, name)), shutil.get_terminal_size()[0] - 4
            ):
                print(f"    {part}")


def _format_cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%MZ}"
    return "" if value is None else re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", str(value))
