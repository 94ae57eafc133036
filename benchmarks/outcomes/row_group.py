"""A set of related rows: their trials, and the formatting of their results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.results import Results, Row
from benchmarks.outcomes.trial import Job


@dataclass(frozen=True)
class RowGroup:
    name: str
    """The value of `--only`, and the prefix of the detail table's name."""
    list_jobs: Callable[[Environment], Sequence[Job]]
    build_summary_rows: Callable[[Results], Iterable[Row]]
    """Each row is a description, followed by a cell per defense."""
    detail_columns: tuple[str, ...] = ()
    """The detail table's columns before those of the defenses."""
    build_detail_rows: Callable[[Results], Iterable[Row]] | None = None
    measures_time: bool = False
    """If set, the group's job runs while no other does, and is never cached."""
