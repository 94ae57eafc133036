"""The benchmark result files, and the tables that the docs generate from them."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.result_file import RESULTS_DIRECTORY, Table, load_tables, save_tables
from benchmarks.tables import DOCS_DIRECTORY, render_page


@pytest.fixture
def results_directory(tmp_path: Path) -> Path:
    tables = [
        Table("first", ["Name", "Count"], [["a|b", 1200]]),
        Table("second", ["Name", "Count"], [["c", 3]]),
        Table("ratios", ["Ratio"], [["1.5x"]]),
    ]
    save_tables(tmp_path, "example", tables)
    return tmp_path


@pytest.mark.parametrize("path", sorted(DOCS_DIRECTORY.glob("*.md")), ids=lambda path: path.name)
def test_page_tables_match_result_files(path: Path) -> None:
    text = path.read_text("utf-8")
    assert text == render_page(text), "Run `python -m benchmarks.tables`"


@pytest.mark.parametrize(
    "path", sorted(RESULTS_DIRECTORY.glob("*.json")), ids=lambda path: path.name
)
def test_result_file_is_well_formed_and_used_by_a_page(path: Path) -> None:
    for entry in json.loads(path.read_text("utf-8")).values():
        assert list(entry) == ["command", "hardware", "columns", "rows"]
        assert entry["command"].startswith(f"python -m benchmarks.{path.stem}")
        assert all(len(row) == len(entry["columns"]) for row in entry["rows"])
    pages = (page.read_text("utf-8") for page in DOCS_DIRECTORY.glob("*.md"))
    assert any(f"<!--table:{path.stem}/" in page for page in pages)


def test_render_page_replaces_only_marked_tables(results_directory: Path) -> None:
    text = "Before\n<!--table:example/first,second-->\n| stale |\n<!--/table-->\nAfter\n"
    assert render_page(text, results_directory) == (
        "Before\n<!--table:example/first,second-->\n\n"
        "| Name | Count |\n|---|---|\n| a\\|b | 1,200 |\n| c | 3 |\n\n"
        "<!--/table-->\nAfter\n"
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("<!--table:example/third--><!--/table-->", "no table 'third'"),
        ("<!--table:example/first,ratios--><!--/table-->", "different columns"),
        ("<!--table:example--><!--/table-->", "0 well-formed"),
        ("<!--table:example/first--> <!--table:example/second--><!--/table-->", "2 start markers"),
    ],
)
def test_render_page_rejects_invalid_markers(
    results_directory: Path, text: str, expected_message: str
) -> None:
    with pytest.raises(ValueError, match=expected_message):
        render_page(text, results_directory)


def test_partial_run_replaces_only_its_tables(
    results_directory: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    path = results_directory / "example.json"
    previous_entries = json.loads(path.read_text("utf-8"))
    monkeypatch.setattr(sys, "argv", ["main", "--data", "/a", "--out=/b", "--only", "second"])

    save_tables(results_directory, "example", [Table("second", ["Count"], [[4]])])

    entries = json.loads(path.read_text("utf-8"))
    assert entries == previous_entries | {"second": entries["second"]}
    assert entries["second"]["rows"] == [[4]]
    assert entries["second"]["command"] == (
        "python -m benchmarks.example --data DIR --out OUT --only second"
    )


def test_numpy_integers_are_saved_as_numbers(tmp_path: Path) -> None:
    table = Table("counts", ["Count"])
    table.add_row(np.int64(7))
    save_tables(tmp_path, "example", [table])
    assert load_tables(tmp_path, "example")["counts"].rows == [[7]]


def test_add_row_rejects_wrong_cell_count() -> None:
    with pytest.raises(ValueError, match="has 2 columns, got 1 cells"):
        Table("counts", ["Name", "Count"]).add_row("a")
