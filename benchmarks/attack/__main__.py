"""python -m benchmarks.attack --data DIR"""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from benchmarks.attack import gains
from benchmarks.attack.harness import Harness
from benchmarks.attack.paper import PaperTrials
from benchmarks.result_file import RESULTS_DIRECTORY, ResultsOption, Table, save_tables


class Trial(StrEnum):
    SEARCH = "search"
    ONE_PROGRAM = "one-program"
    SURROGATE = "surrogate"
    WHITE_BOX = "white-box"
    HAM10000 = "ham10000"
    RETINOPATHY = "retinopathy"
    TABLE_2 = "table2"
    TABLE_3 = "table3"
    TABLE_4 = "table4"
    TABLE_5 = "table5"
    ALIGNMENT = "alignment"


def main(
    data: Annotated[
        Path, typer.Option(exists=True, help="Dataset directory with tasks/, objects/ and photos/.")
    ],
    only: Annotated[
        list[Trial] | None, typer.Option(help="The trials to run.", show_default="search")
    ] = None,
    full_scale: Annotated[
        bool, typer.Option("--full", help="Use the paper's epoch counts.")
    ] = False,
    seed: int = 0,
    output_directory: Annotated[
        Path, typer.Option("--out", help="Cache directory for models, MNIST and logs.")
    ] = Path("benchmark-output"),
    results_directory: ResultsOption = RESULTS_DIRECTORY,
) -> None:
    """Start servers on loopback, attack them, and measure the accuracy gained."""
    output_directory.mkdir(parents=True, exist_ok=True)
    threadpool_limits(1, "blas")
    harness = Harness(data, output_directory, seed)
    paper = PaperTrials(harness, full_scale)
    trials: dict[Trial, Callable[[], Table]] = {
        **{
            Trial[name.upper()]: partial(gains.measure_gain, harness, name)
            for name in gains.ATTACKS
        },
        Trial.TABLE_2: paper.evaluate_encoders,
        Trial.TABLE_3: paper.measure_white_box,
        Trial.TABLE_4: paper.measure_black_box,
        Trial.TABLE_5: paper.measure_fine_tuning,
        Trial.ALIGNMENT: paper.measure_gradient_alignment,
    }
    for trial in only or [Trial.SEARCH]:
        save_tables(results_directory, "attack", [trials[trial]()])


if __name__ == "__main__":
    typer.run(main)
