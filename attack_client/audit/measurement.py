"""What one run of a scenario achieved, and what it cost."""

from dataclasses import dataclass, field

from attack_client.audit.proportion import Proportion
from attack_client.report import QueryCounts


@dataclass(frozen=True)
class Measurement:
    """The accuracy or evasion success rate of one run. An unanswered query counts as a failure."""

    result: Proportion | None
    """None if the run failed for a reason other than the defense; see `stop_message`."""
    baseline: Proportion = field(default=Proportion(0))
    """The result without the attack: chance, the accuracy with no program, or no evasions."""
    counts: QueryCounts = field(default_factory=QueryCounts)
    stop_message: str = ""
    are_accounts_exhausted: bool = False

    def format_cost(self) -> str:
        counts = self.counts
        accounts = "account" if counts.account_count == 1 else "accounts"
        bans = f", {counts.detections:,} banned" if counts.detections else ""
        return f"{counts.queries:,} queries, {counts.account_count:,} {accounts}{bans}"
