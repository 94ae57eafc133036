"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer


def _parse_epsilon(text: str) -> float:
    try:
        numerator, _, denominator = str(text).partition("/")
        epsilon = float(numerator) / float(denominator or 1)
    except ValueError, ZeroDivisionError:
        epsilon = 0
    if not 0 < epsilon < 1:
        raise typer.BadParameter(
            f"expected a number between 0 and 1, such as 0.1 or 4/255, got {text!r}"
        )
    return epsilon


DatasetDirectory = Annotated[
    Path,
    typer.Argument(
        metavar="DIR", exists=True, file_okay=False, help="One subdirectory of images per class."
    ),
]
TrafficPath = Annotated[
    Path,
    typer.Argument(
        metavar="DIR",
        exists=True,
        help="One subdirectory of images per account, or JSON Lines of account, time and path.",
    ),
]
Epochs = Annotated[int, typer.Option(min=1, help="The number of training epochs.")]
Epsilon = Annotated[
    float,
    typer.Option(
        parser=_parse_epsilon,
        metavar="FRACTION",
        help="The L-infinity bound on the perturbation, for pixel values in 0..1.",
    ),
]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, help="The random seed.")]
