"""Regenerates the tables in `docs/` from the result files: python -m benchmarks.tables

A generated table stands between `<!--table:BENCHMARK/NAME-->` and `<!--/table-->`. With
`BENCHMARK/NAME,NAME`, the rows of several tables that have the same columns are concatenated.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import typer

from benchmarks.result_file import RESULTS_DIRECTORY, Table, load_tables

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"

_START_PREFIX, _END_MARKER = "<!--table:", "<!--/table-->"
# The body cannot contain another start marker, so a missing end marker never deletes prose.
_TABLE_BLOCK = re.compile(
    rf"(?P<start>{_START_PREFIX}(?P<benchmark>\w+)/(?P<names>[\w,]+)-->)"
    rf"(?:(?!{_START_PREFIX}).)*?{_END_MARKER}",
    re.DOTALL,
)


def render_page(text: str, results_directory: Path = RESULTS_DIRECTORY) -> str:
    """Return the Markdown `text` with each marked table regenerated.

    Raises:
        FileNotFoundError: If a marker names a benchmark that has no result file.
        ValueError: If a marker is malformed or unclosed, names an unknown table, or concatenates
            tables that have different columns.
    """

    def render_block(block: re.Match[str]) -> str:
        table = _concatenate_tables(
            results_directory, block["benchmark"], block["names"].split(",")
        )
        return f"{block['start']}\n\n{table.format_markdown()}\n\n{_END_MARKER}"

    rendered, block_count = _TABLE_BLOCK.subn(render_block, text)
    start_count, end_count = text.count(_START_PREFIX), text.count(_END_MARKER)
    if not block_count == start_count == end_count:
        raise ValueError(
            f"Found {start_count} start markers and {end_count} end markers, "
            f"but {block_count} well-formed table blocks"
        )
    return rendered


def _concatenate_tables(results_directory: Path, benchmark: str, names: Sequence[str]) -> Table:
    tables = load_tables(results_directory, benchmark)
    if unknown_names := set(names) - tables.keys():
        raise ValueError(f"{benchmark}.json has no table {min(unknown_names)!r}")
    columns = tables[names[0]].columns
    if any(tables[name].columns != columns for name in names):
        raise ValueError(f"Tables {', '.join(names)} of {benchmark}.json have different columns")
    return Table(",".join(names), columns, [row for name in names for row in tables[name].rows])


def main() -> None:
    """Regenerate the tables in docs/ from benchmarks/results/."""
    for path in sorted(DOCS_DIRECTORY.glob("*.md")):
        text = path.read_text("utf-8")
        if (rendered := render_page(text)) != text:
            path.write_text(rendered, "utf-8")
            print(f"Updated docs/{path.name}")


if __name__ == "__main__":
    typer.run(main)
