"""Options and validation that the admin commands share."""

from contextlib import AbstractContextManager
from typing import Annotated

import typer
from pydantic import BaseModel, ValidationError

from service.admin.facade import Admin, open_command_admin
from service.settings import load_settings

AccountId = Annotated[str, typer.Argument(metavar="ID", help="The account's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option(min=1, max=2**31 - 1, help="The maximum number of rows.")]
Note = Annotated[str, typer.Option(help="The reason, for the audit log.")]
Hours = Annotated[float | None, typer.Option(help="How long it lasts.", show_default="no expiry")]
Search = Annotated[str, typer.Option(help="Part of a name, an account's id, or a ban's reference.")]


def open_admin() -> AbstractContextManager[Admin]:
    return open_command_admin(load_settings())


def validate_options[Model: BaseModel](model: type[Model], **fields: object) -> Model:
    """Validate `fields` as the admin API would, or raise BadParameter with the option's name."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        option = str(problem["loc"][0]).replace("_", "-")
        raise typer.BadParameter(problem["msg"], param_hint=option) from None
