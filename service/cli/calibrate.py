"""`probewall calibrate`."""

from typing import Annotated

import typer

from service.cli.options import Seed, TrafficPath
from service.settings import load_settings


def calibrate(
    traffic_path: TrafficPath,
    false_positive_rate: Annotated[
        float,
        typer.Option(
            "--rate", help="The target false positive rate per account; for paper, per query."
        ),
    ] = 0.001,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the thresholds without storing them.")
    ] = False,
    seed: Seed = 0,
) -> None:
    """Fit each profile's thresholds to recorded benign traffic."""
    if not 1e-9 <= false_positive_rate <= 0.5:
        raise typer.BadParameter(
            f"expected a number between 1e-9 and 0.5, got {false_positive_rate:g}",
            param_hint="--rate",
        )
    settings = load_settings()

    from service.offline.calibration import calibrate_thresholds

    report_lines = calibrate_thresholds(traffic_path, settings, false_positive_rate, seed, dry_run)
    print(*report_lines, sep="\n")
    if not dry_run:
        print("Stored. Servers load these thresholds at their next startup.")
