"""Builds the summary and the detail tables, and names them after the run's options."""

import re
from collections.abc import Collection, Sequence

from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.results import DEFENSE_COLUMNS, Results
from benchmarks.outcomes.row_group import RowGroup
from benchmarks.outcomes.scale import LARGE_SCALE
from benchmarks.result_file import Table


def format_run_name(environment: Environment, disabled_signals: Collection[str] = ()) -> str:
    """Return the suffix of the table names, which differs for runs that are not comparable."""
    dataset = environment.dataset
    parts = [dataset.split, environment.model_name]
    if environment.scale == LARGE_SCALE:
        parts.append("large_run")
    if dataset.seed:
        parts.append(f"seed_{dataset.seed}")
    if disabled_signals:
        parts += ["without", *sorted(disabled_signals)]
    return re.sub(r"\W", "_", "_".join(parts))


def build_tables(
    results: Results, groups: Sequence[RowGroup], run_name: str, is_partial: bool
) -> list[Table]:
    """Return each group's detail table, and then the summary, whose name shows `is_partial`."""
    summary_name = f"{'partial_summary' if is_partial else 'summary'}_{run_name}"
    tables, summary = [], Table(summary_name, ("Outcome", *DEFENSE_COLUMNS))
    for group in groups:
        summary.rows += ([*row] for row in group.build_summary_rows(results))
        if group.build_detail_rows:
            table = Table(f"{group.name}_{run_name}", (*group.detail_columns, *DEFENSE_COLUMNS))
            table.rows += ([*row] for row in group.build_detail_rows(results))
            tables.append(table)
    return [*tables, summary]
