"""Repeats measurements, and formats their medians and ratios as table cells."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import median

METRIC_COLUMNS = ("Metric", "Result")
SPEED_COLUMNS = ("Server", "Images/s", "Latency, ms")


def run_interleaved(runs: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Call each run once per round, in alternating order to cancel drift in machine speed."""
    values = defaultdict(list)
    for round_index in range(rounds):
        for name in list(runs)[:: -1 if round_index % 2 else 1]:
            values[name].append(runs[name]())
    return values


def format_median(values: Sequence[float]) -> str:
    """Format the median to one decimal, or return an empty string if there are no `values`."""
    return f"{median(values):.1f}" if values else ""


def format_ratio(
    numerators: Sequence[float], denominators: Sequence[float], template: str = "{:.2f}x"
) -> str:
    """Format the median of the per-round ratios, followed by their range."""
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    minimum, maximum = (template.format(value).rstrip("x%") for value in (min(ratios), max(ratios)))
    return f"{template.format(median(ratios))} ({minimum}-{maximum})"
