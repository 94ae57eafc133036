"""The counts of a run, and their formatting as one cell per kind of defense."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from benchmarks.outcomes.defenses import UNDEFENDED, Defense, DefenseKind
from benchmarks.outcomes.trial import Counts, Trial

DEFENSE_COLUMNS = tuple(kind.value for kind in DefenseKind)
type Row = list[str]


@dataclass(frozen=True)
class Metric:
    """A number that is derived from counts, or None if it is undefined for them."""

    compute_value: Callable[[Counts], float | None]
    template: str = "{:,.0f}"
    undefined_text: str = "n/a"

    def format_value(self, value: float | None) -> str:
        return self.undefined_text if value is None else self.template.format(value)


def create_count_metric(name: str) -> Metric:
    return Metric(lambda counts: counts[name])


def create_ratio_metric(numerator: str, denominator: str, template: str = "{:.1%}") -> Metric:
    return Metric(lambda c: c[numerator] / c[denominator] if c[denominator] else None, template)


@dataclass
class Results:
    counts: dict[tuple[Trial, Defense], Counts] = field(default_factory=dict)

    def list_trials[T](self, trial_type: type[T]) -> list[T]:
        """Return the trials of `trial_type`, in insertion order."""
        trials = dict.fromkeys(trial for trial, _ in self.counts)
        return [trial for trial in trials if isinstance(trial, trial_type)]

    def sum_counts(self, trials: Collection[Trial], defense: Defense = UNDEFENDED) -> Counts:
        return sum((self.counts[trial, defense] for trial in trials), Counter[str]())

    def format_cells(self, trials: Collection[Trial], metric: Metric) -> Row:
        """Return `metric` of the summed counts, for each of `DEFENSE_COLUMNS`.

        If a defense's value varies by secret, its cell is the range: `3 to 5`.
        """
        defenses = dict.fromkeys(defense for _, defense in self.counts)
        cells = []
        for kind in DefenseKind:
            counts = (self.sum_counts(trials, each) for each in defenses if each.kind is kind)
            values = sorted(map(metric.compute_value, counts), key=lambda v: (v is None, v or 0))
            bounds = dict.fromkeys(map(metric.format_value, (values[0], values[-1])))
            cells.append(" to ".join(bounds))
        return cells

    def format_cells_with_bans(self, trials: Collection[Trial], metric: Metric) -> Row:
        """Like `format_cells`, with the number of bans in parentheses if there are any."""
        ban_cells = self.format_cells(trials, create_count_metric("bans"))
        cells = zip(self.format_cells(trials, metric), ban_cells, strict=True)
        return [value if bans == "0" else f"{value} ({bans})" for value, bans in cells]
