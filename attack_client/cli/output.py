"""The output of the `run` and `white-box` commands."""

from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from attack_client.attack_runner import AttackRunner
from attack_client.results import write_results


def save_and_print_results(runner: AttackRunner[Any], output_directory: Path) -> None:
    write_results(output_directory, runner.report, runner.result)
    table = Table(show_header=False, box=None)
    for row in runner.report.format_summary():
        table.add_row(*map(Text, row))
    Console().print(table)
    print(f"Wrote report.json and the program to {output_directory}")
