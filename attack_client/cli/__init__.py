"""The `probewall-attack` command."""

import logging
import sys

import typer
from threadpoolctl import threadpool_limits

from attack_client.cli.apply import apply_program
from attack_client.cli.audit import run_audit
from attack_client.cli.evade import run_evasion_attack
from attack_client.cli.run import run_black_box_attack
from attack_client.cli.white_box import run_white_box_attack
from attack_client.errors import AttackAbortedError, AttackError

app = typer.Typer(
    help="Test your own probewall by attacking it over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("audit")(run_audit)
app.command("run")(run_black_box_attack)
app.command("apply")(apply_program)
app.command("evade")(run_evasion_attack)
app.command("white-box")(run_white_box_attack)


def main() -> None:
    # The arrays are small, and BLAS worker threads would busy-wait on a local server's cores.
    threadpool_limits(1, "blas")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        app(prog_name="probewall-attack")
    except (AttackError, AttackAbortedError, OSError) as error:
        sys.exit(str(error))
