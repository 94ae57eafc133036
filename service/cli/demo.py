"""`probewall demo`."""

import sys
from typing import Annotated

import typer

from service.cli.serve import get_program_command


def demo(
    keep_serving: Annotated[
        bool | None,
        typer.Option(
            "--stay/--no-stay",
            help="Keep serving the dashboard afterward.",
            show_default="in a terminal",
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 0,
) -> None:
    """Run an attacker and benign clients against a temporary server, and show the bans."""
    from service.demo.runner import run_demo

    if keep_serving is None:
        keep_serving = sys.stdin.isatty() and sys.stdout.isatty()
    run_demo(port, keep_serving, get_program_command())
