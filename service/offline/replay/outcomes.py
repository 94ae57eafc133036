"""Computes the action that each profile would have taken on each account."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, Field

from defense import MemoryStore, Verdict
from defense.features.pixels import Pixels
from defense.profiles import Profile
from service.db.database import Database
from service.enforcement.detector_registry import DetectorRegistry, get_history_entry_bytes
from service.errors import SetupError
from service.inference.device import select_device
from service.offline.replay.traffic import RecordedQuery, load_traffic
from service.schemas.policy import ProfileName
from service.settings import Settings

OutcomeName = Literal["served", "watched", "refused", "banned"]

_OUTCOME_BY_ACTION: dict[str, OutcomeName] = {
    "allow": "served",
    "watch": "watched",
    "refuse": "refused",
    "ban": "banned",
}
OUTCOMES_BY_SEVERITY = list(_OUTCOME_BY_ACTION.values())
"""In ascending order."""


class AccountOutcome(BaseModel):
    """One row of `probewall replay`. The serialized field names are its JSON keys."""

    profile: str
    account: str
    outcome: OutcomeName = "served"
    """The most severe outcome. `at_query`, `path` and `reason` describe its first occurrence."""
    queries: int = 0
    rounded: int = 0
    refused: int = 0
    at_query: int | None = None
    path: str | None = None
    reason: str = ""
    max_evidence: float = Field(0, exclude=True)
    max_near_duplicates: int = Field(0, exclude=True)

    def add_verdict(self, query: RecordedQuery, verdict: Verdict) -> None:
        self.rounded += verdict.round_scores
        self.refused += verdict.action == "refuse"
        self.max_evidence = max(self.max_evidence, verdict.evidence)
        self.max_near_duplicates = max(self.max_near_duplicates, verdict.near_duplicates)
        outcome = _OUTCOME_BY_ACTION[verdict.action]
        if OUTCOMES_BY_SEVERITY.index(outcome) > OUTCOMES_BY_SEVERITY.index(self.outcome):
            self.outcome, self.at_query, self.reason = outcome, self.queries, verdict.reason
            self.path = _replace_surrogates(str(query.path))


def replay_traffic(traffic_path: Path, settings: Settings) -> dict[str, list[AccountOutcome]]:
    """Return the outcomes of the traffic at `traffic_path` for every available profile.

    Raises:
        SetupError: The traffic is invalid or contains no images.
    """
    traffic = load_traffic(traffic_path, settings)
    with closing(Database(settings)) as database:
        return compute_outcomes(traffic, settings, database, get_args(ProfileName))


def compute_outcomes(
    traffic: Iterable[tuple[RecordedQuery, Pixels]],
    settings: Settings,
    database: Database,
    profile_names: Iterable[str],
    profiles: Mapping[str, Profile] | None = None,
) -> dict[str, list[AccountOutcome]]:
    """Run each profile with a separate in-memory store, whose clock is the recorded query time.

    Args:
        profile_names: The profiles to run. One that is not available is skipped.
        profiles: Overrides the calibrated profiles in `database`.

    Returns:
        One outcome per account, by profile name.

    Raises:
        SetupError: `traffic` is empty.
    """
    replay_time, detectors = 0.0, {}
    for name in profile_names:
        store = MemoryStore(get_history_entry_bytes(settings), lambda: replay_time)
        registry = DetectorRegistry(
            settings, database, store, "", select_device(settings), profiles
        )
        if name in registry.by_name:
            detectors[name] = registry.by_name[name]
    outcomes = defaultdict[str, dict[str, AccountOutcome]](dict)
    for query, image in traffic:
        replay_time = query.time
        for name, detector in detectors.items():
            if not (outcome := outcomes[name].get(query.account)):
                outcome = AccountOutcome(profile=name, account=_replace_surrogates(query.account))
                outcomes[name][query.account] = outcome
            outcome.queries += 1
            if outcome.outcome != "banned":
                outcome.add_verdict(query, detector.check(query.account, image))
    if not outcomes:
        raise SetupError("The traffic contains no images.")
    return {name: list(by_account.values()) for name, by_account in outcomes.items()}


def _replace_surrogates(text: str) -> str:
    """Make a file name that is not valid UTF-8 printable."""
    return text.encode(errors="replace").decode()
