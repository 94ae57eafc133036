"""The `probewall` command. Commands import torch only when they need it, to start quickly."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from service.cli import (
    accounts,
    allowlist,
    audit,
    audit_model,
    bans,
    calibrate,
    certify,
    demo,
    harden,
    keys,
    migrate,
    mode,
    optimize,
    paper,
    replay,
    serve,
)
from service.errors import ApiError, SetupError
from service.settings import CONFIG_VARIABLE

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("serve")(serve.serve_api)
app.command("demo")(demo.demo)
app.command("migrate")(migrate.migrate_database)
app.command("optimize")(optimize.optimize)
app.command("harden")(harden.harden)
app.command("certify")(certify.certify)
app.command("audit-model")(audit_model.audit_model)
app.command("train-encoder")(paper.train_encoder)
app.command("replay")(replay.replay)
app.command("calibrate")(calibrate.calibrate)
app.command("mode")(mode.show_or_set_mode)
app.command("audit")(audit.list_audit_entries)
app.add_typer(accounts.app, name="accounts")
app.add_typer(keys.app, name="keys")
app.add_typer(bans.app, name="bans")
app.add_typer(allowlist.app, name="allowlist")


@app.callback()
def apply_global_options(
    config: Annotated[
        Path | None, typer.Option(envvar=CONFIG_VARIABLE, help="A TOML file of settings.")
    ] = None,
) -> None:
    """An image-classification API that bans accounts which probe the model."""
    if config:
        os.environ[CONFIG_VARIABLE] = str(config)


def main() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        app(prog_name="probewall")
    except (ApiError, SetupError, OSError) as error:
        sys.exit(str(error))
