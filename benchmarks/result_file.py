"""The JSON format that every benchmark writes its results in.

`benchmarks/results/NAME.json` maps each table's name to its `command`, `hardware`, `columns` and
`rows`. The command and hardware are stored per table, because trials can run separately.
"""

import json
import operator
import os
import platform
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

type Cell = str | int
"""A count, or text that is already rounded and has its unit."""

RESULTS_DIRECTORY = Path(__file__).parent / "results"
ResultsOption = Annotated[
    Path,
    typer.Option(
        "--results",
        file_okay=False,
        show_default="benchmarks/results",
        help="Directory of the JSON result file to update.",
    ),
]

_PATH_OPTIONS = {"--data": "DIR", "--out": "OUT", "--results": "RESULTS"}
"""Placeholders that keep local paths out of the recorded command."""
_CPU_INFO = Path("/proc/cpuinfo")


@dataclass
class Table:
    """One named table of a benchmark's results."""

    name: str
    columns: Sequence[str]
    rows: list[list[Cell]] = field(default_factory=list)

    def add_row(self, *cells: Cell) -> None:
        """Append a row, and log it to standard error as progress.

        Raises:
            ValueError: If the number of cells differs from the number of columns.
        """
        if len(cells) != len(self.columns):
            raise ValueError(
                f"Table {self.name!r} has {len(self.columns)} columns, got {len(cells)} cells"
            )
        # operator.index converts NumPy integers, which are not JSON serializable.
        self.rows.append([c if isinstance(c, str) else operator.index(c) for c in cells])
        print(f"{self.name}: {_format_markdown_row(self.rows[-1])}", file=sys.stderr, flush=True)

    def format_markdown(self) -> str:
        """Return the table in Markdown, without a trailing newline."""
        header, *rows = map(_format_markdown_row, (self.columns, *self.rows))
        return "\n".join((header, "|" + "---|" * len(self.columns), *rows))


def save_tables(results_directory: Path, benchmark: str, tables: Iterable[Table]) -> None:
    """Print `tables` and write them to the result file of `benchmark`.

    Tables of the same name are replaced. The file's other tables are kept.
    """
    path = results_directory / f"{benchmark}.json"
    entries = json.loads(path.read_text("utf-8")) if path.exists() else {}
    for table in tables:
        print(f"\n{benchmark}/{table.name}\n\n{table.format_markdown()}", flush=True)
        entries[table.name] = {
            "command": _format_command(benchmark, sys.argv[1:]),
            "hardware": _describe_hardware(),
            "columns": table.columns,
            "rows": table.rows,
        }
    results_directory.mkdir(parents=True, exist_ok=True)
    path.write_text(_format_json(entries), "utf-8")


def load_tables(results_directory: Path, benchmark: str) -> dict[str, Table]:
    """Return the tables in the result file of `benchmark`, by name."""
    entries = json.loads((results_directory / f"{benchmark}.json").read_text("utf-8"))
    return {name: Table(name, entry["columns"], entry["rows"]) for name, entry in entries.items()}


def _format_markdown_row(cells: Sequence[Cell]) -> str:
    texts = (cell.replace("|", r"\|") if isinstance(cell, str) else f"{cell:,}" for cell in cells)
    return f"| {' | '.join(texts)} |"


def _format_json(entries: Mapping[str, Mapping[str, Any]]) -> str:
    """Serialize with one row per line, so that diffs stay readable."""
    encode = partial(json.dumps, ensure_ascii=False)
    blocks = []
    for name, entry in entries.items():
        fields = "".join(f'    "{key}": {encode(entry[key])},\n' for key in entry if key != "rows")
        rows = ",".join(f"\n      {encode(row)}" for row in entry["rows"])
        blocks.append(f'  {encode(name)}: {{\n{fields}    "rows": [{rows}\n    ]\n  }}')
    return "{\n" + ",\n".join(blocks) + "\n}\n"


def _format_command(benchmark: str, arguments: Sequence[str]) -> str:
    words = ["python", "-m", f"benchmarks.{benchmark}"]
    for argument in arguments:
        option, separator, _ = argument.partition("=")
        if separator and option in _PATH_OPTIONS:
            words += [option, _PATH_OPTIONS[option]]
        else:
            words.append(_PATH_OPTIONS.get(words[-1], argument))
    return shlex.join(words)


def _describe_hardware() -> str:
    cpu_info = _CPU_INFO.read_text() if _CPU_INFO.exists() else ""
    model = re.search(r"^model name\s*: (.+)", cpu_info, re.MULTILINE)
    description = f"{os.process_cpu_count()} cores, {model[1] if model else platform.machine()}"
    for flag, instruction_set in (("avx512f", "AVX-512"), ("avx2", "AVX2")):
        if flag in cpu_info.split():
            return f"{description}, {instruction_set}"
    return description
