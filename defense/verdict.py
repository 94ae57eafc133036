"""The result of checking one query, and the interface that all detectors implement."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from defense.features.pixels import Floats, Pixels

Action = Literal["allow", "watch", "refuse", "ban"]


@dataclass(frozen=True)
class EvidenceItem:
    """One query that added to an account's evidence score."""

    time: float
    """Unix time in seconds, on the store's clock."""
    signal: str
    finding: str
    weight: float
    evidence: float
    """The account's evidence score, including this query."""


@dataclass(frozen=True)
class QueryTrace:
    """Diagnostic data about a suspicious query, for display to an operator."""

    fingerprint: Floats
    """The input to `defense.similarity.campaigns.find_campaign`."""
    change: Floats | None
    """The query's thumbnail minus its nearest neighbor's, in 8-bit levels."""


@dataclass(frozen=True)
class Verdict:
    """A detector's decision on one query.

    Expose only `action` to the client. The other fields would reveal the thresholds.
    """

    action: Action = "allow"
    reason: str = ""
    figures: Mapping[str, float] = field(default_factory=dict)
    round_scores: bool = False
    clues: tuple[EvidenceItem, ...] = field(default=(), compare=False)
    """The most recent queries that contributed to a ban, oldest first."""
    trace: QueryTrace | None = field(default=None, compare=False)
    """Set if this query added evidence or caused the ban."""
    evidence: float = field(default=0.0, compare=False)
    """The account's evidence score if this query added to it, otherwise 0."""
    near_duplicates: int = field(default=0, compare=False)
    """The length of the near-duplicate chain that this query extends."""

    @property
    def answer(self) -> bool:
        """Whether the query may be passed to the model."""
        return self.action in ("allow", "watch")


class DetectorProtocol(Protocol):
    """The interface of every detector. All methods are thread-safe."""

    version: str
    """Identifies the algorithm, parameters and encoder. Each version has its own history."""

    def check(self, account: str, image: Pixels, epoch: str = "") -> Verdict:
        """Check a query and append it to the account's history.

        After a ban, every later query of the account returns the same verdict. A new `epoch` starts
        an empty history.
        """

    def forget(self, account: str, epoch: str = "") -> None:
        """Delete the account's history, its ban and its cross-account entries."""

    def evict_replicas(self, accounts: Collection[str]) -> None:
        """Evict this process's replicas of the logs that `erase_accounts` modified."""
