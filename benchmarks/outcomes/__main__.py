"""python -m benchmarks.outcomes --data DIR"""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.outcomes.dataset import Dataset, Split
from benchmarks.outcomes.defenses import SIGNAL_NAMES, list_defenses
from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.rows import ROW_GROUPS
from benchmarks.outcomes.runner import run_groups
from benchmarks.outcomes.scale import LARGE_SCALE, Scale
from benchmarks.outcomes.tables import build_tables, format_run_name
from benchmarks.result_file import RESULTS_DIRECTORY, ResultsOption, save_tables

DEFAULT_MODEL = "mobilenetv3_small_100.lamb_in1k"
HELD_OUT_MODEL = "mobilenetv3_large_100.ra_in1k"
_GROUP_NAMES = [group.name for group in ROW_GROUPS]


def main(
    dataset_directory: Annotated[
        Path,
        typer.Option(
            "--data",
            exists=True,
            file_okay=False,
            resolve_path=True,
            help="Dataset directory with photos/, objects/ and honest/.",
        ),
    ],
    split: Annotated[
        Split, typer.Option(help="Tune a detector only on `development`.")
    ] = Split.HELD_OUT,
    model_name: Annotated[
        str,
        typer.Option("--model", help=f"The served model. {HELD_OUT_MODEL} is held out."),
    ] = DEFAULT_MODEL,
    seed: Annotated[int, typer.Option(min=0, help="Seed for traffic and secrets.")] = 0,
    is_large: Annotated[
        bool, typer.Option("--large", help="Use more images, queries, streams and secrets.")
    ] = False,
    secret_count: Annotated[
        int | None,
        typer.Option(
            "--secrets",
            min=1,
            show_default=f"{Scale.secret_count}, or {LARGE_SCALE.secret_count} with --large",
            help="Run `balanced` under this many secrets.",
        ),
    ] = None,
    group_names: Annotated[
        list[str] | None,
        typer.Option("--only", help=f"Run only these row groups: {', '.join(_GROUP_NAMES)}."),
    ] = None,
    disabled_signals: Annotated[
        list[str] | None,
        typer.Option("--without-signal", help="Remove these signals from `balanced`."),
    ] = None,
    output_directory: Annotated[
        Path,
        typer.Option("--out", file_okay=False, resolve_path=True, help="The cache directory."),
    ] = Path("benchmark-output"),
    results_directory: ResultsOption = RESULTS_DIRECTORY,
) -> None:
    """Score each defense by what attackers gain and what benign customers lose."""
    group_names, disabled_signals = group_names or _GROUP_NAMES, disabled_signals or []
    _validate_choices("--only", group_names, _GROUP_NAMES)
    _validate_choices("--without-signal", disabled_signals, SIGNAL_NAMES)
    model_names = [DEFAULT_MODEL, HELD_OUT_MODEL] if split is Split.HELD_OUT else [DEFAULT_MODEL]
    _validate_choices(f"--model with --split {split}", [model_name], model_names)

    scale = LARGE_SCALE if is_large else Scale()
    dataset = Dataset(split, dataset_directory, seed)
    environment = Environment(dataset, model_name, scale, output_directory)
    groups = [group for group in ROW_GROUPS if group.name in group_names]
    defenses = list_defenses(secret_count or scale.secret_count, disabled_signals)
    output_directory.mkdir(parents=True, exist_ok=True)
    results = run_groups(environment, groups, defenses)
    run_name = format_run_name(environment, disabled_signals)
    tables = build_tables(results, groups, run_name, is_partial=len(groups) < len(ROW_GROUPS))
    save_tables(results_directory, "outcomes", tables)


def _validate_choices(option: str, values: Collection[str], choices: Collection[str]) -> None:
    if unknown_values := set(values) - set(choices):
        raise typer.BadParameter(
            f"expected one of {', '.join(choices)}, got {min(unknown_values)}", param_hint=option
        )


if __name__ == "__main__":
    typer.run(main)
