"""Writes CSV in which a spreadsheet evaluates no formula."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel

_CHUNK_CHARACTERS = 1 << 16
_FORMULA_PREFIXES = tuple("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20")
"""Characters that start a formula, with their full-width forms."""


def iterate_csv_chunks(columns: Sequence[str], rows: Iterable[BaseModel]) -> Iterator[str]:
    """Yield the header and `rows` as text. The byte order mark makes Excel read UTF-8."""
    yield "\ufeff"
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    for row in rows:
        writer.writerow(map(_escape_cell, row.model_dump(mode="json").values()))
        if text.tell() > _CHUNK_CHARACTERS:
            yield text.getvalue()
            text.truncate(text.seek(0))
    yield text.getvalue()


def _escape_cell(value: object) -> object:
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return json.dumps(value) if isinstance(value, dict) else value
