"""`probewall mode`."""

from typing import Annotated

import typer

from service.cli.admin_options import Note, open_admin, validate_options
from service.schemas.admin_requests import ModeChangeRequest


def show_or_set_mode(
    new_mode: Annotated[
        str | None, typer.Argument(metavar="MODE", help="enforce, shadow or off.")
    ] = None,
    note: Note = "",
) -> None:
    """Print the global mode, or switch every replica to another, at once."""
    with open_admin() as admin:
        if new_mode is not None:
            admin.system.set_mode(validate_options(ModeChangeRequest, mode=new_mode, note=note))
        print(admin.system.get_mode().mode)
