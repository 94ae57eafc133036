"""python -m benchmarks.hardening --data DIR"""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from benchmarks.attack.harness import Harness
from benchmarks.hardening import audits, reprogramming, toolbox
from benchmarks.result_file import RESULTS_DIRECTORY, ResultsOption, Table, save_tables


class Trial(StrEnum):
    PHOTOS = "photos"
    DIGITS = "digits"
    TOOLBOX = "toolbox"
    CERTIFICATE = "certificate"
    REPROGRAMMING = "reprogramming"
    MASKING_NOISE = "masking-noise"


def main(
    data: Annotated[
        Path,
        typer.Option(exists=True, help="Dataset directory with photos/, objects/ and honest/."),
    ],
    only: Annotated[list[Trial] | None, typer.Option(help="Run only these trials.")] = None,
    seed: int = 0,
    output_directory: Annotated[
        Path, typer.Option("--out", help="Cache directory for models, MNIST and logs.")
    ] = Path("benchmark-output"),
    results_directory: ResultsOption = RESULTS_DIRECTORY,
) -> None:
    """Attack the serving layers, adversarially trained networks and a certified network."""
    output_directory.mkdir(parents=True, exist_ok=True)
    threadpool_limits(1, "blas")
    harness = Harness(data, output_directory, seed)
    trials: dict[Trial, Callable[[Harness], Table]] = {
        Trial.PHOTOS: audits.audit_resnet,
        Trial.DIGITS: audits.audit_mnist_models,
        Trial.TOOLBOX: toolbox.compare_pgd,
        Trial.CERTIFICATE: audits.certify_mnist_model,
        Trial.REPROGRAMMING: reprogramming.measure_layers,
        Trial.MASKING_NOISE: reprogramming.measure_masking_noise,
    }
    for trial in only or trials:
        save_tables(results_directory, "hardening", [trials[trial](harness)])


if __name__ == "__main__":
    typer.run(main)
