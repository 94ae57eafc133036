"""`probewall optimize`."""

from pathlib import Path
from typing import Annotated

import typer

from service.settings import PREFIX, load_settings

_MIN_RECOMMENDED_AGREEMENT = 0.98


def optimize(
    directory: Annotated[
        Path,
        typer.Argument(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="A few hundred representative images. Subdirectories are included.",
        ),
    ],
) -> None:
    """Build the int8 model that PROBEWALL_PRECISION=fast serves on a CPU."""
    settings = load_settings()

    from service.offline.optimization import build_int8_export

    result = build_int8_export(directory, settings)
    print(f"Calibrated on {result.calibration_count} images, and saved to {result.export_path}")
    print(
        f"Same top label as exact on {result.match_count} of {result.test_count} other images: "
        f"{result.agreement:.1%}"
    )
    if result.agreement < _MIN_RECOMMENDED_AGREEMENT:
        print(
            f"The agreement is below {_MIN_RECOMMENDED_AGREEMENT:.0%}. "
            f"If that is unacceptable, keep {PREFIX}PRECISION=exact."
        )
    print(f"To serve it, set {PREFIX}PRECISION=fast")
