"""`probewall replay`."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from service.cli.admin_options import AsJson
from service.cli.options import TrafficPath
from service.cli.output import print_rows
from service.settings import load_settings

if TYPE_CHECKING:
    from service.offline.replay.outcomes import AccountOutcome

_COLUMNS = ("account", "outcome", "at_query", "queries", "rounded", "reason")


def replay(traffic_path: TrafficPath, as_json: AsJson = False) -> None:
    """Replay recorded traffic through each profile, and list the accounts that it would flag."""
    settings = load_settings()

    from service.offline.replay.outcomes import OUTCOMES_BY_SEVERITY, replay_traffic

    results = replay_traffic(traffic_path, settings)
    if as_json:
        print_rows([row for rows in results.values() for row in rows], (), True, "")
        return
    for profile_name, rows in results.items():
        _print_profile(profile_name, rows, OUTCOMES_BY_SEVERITY[::-1])
    if "paper" not in results:
        print("paper: skipped. It requires `probewall train-encoder` and `probewall calibrate`.")


def _print_profile(
    profile_name: str, rows: Sequence[AccountOutcome], outcome_order: Sequence[str]
) -> None:
    counts = Counter[str](row.outcome for row in rows)
    summary = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in outcome_order)
    print(f"{profile_name}: {summary}, of {len(rows):,} accounts.")
    flagged = [row for row in rows if row.outcome != "served"]
    flagged.sort(key=lambda row: outcome_order.index(row.outcome))
    print_rows(flagged, _COLUMNS, False, "Every query would receive the model's exact scores.")
    print()
