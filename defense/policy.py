"""Accumulates an account's evidence and derives verdicts from its stored records."""

from dataclasses import replace

import numpy as np

from defense.features.query_features import EMBEDDING_DIMENSIONS, FEATURE_FIELDS
from defense.history.log_replica import LogReplica, Records
from defense.profiles import Profile
from defense.signals.signal import MAX_FIGURES, Figures, Signal
from defense.similarity.neighborhood import Neighborhood
from defense.verdict import EvidenceItem, Verdict

RECORD_DTYPE = np.dtype(
    [
        *FEATURE_FIELDS,
        ("hub_digest", "<u8"),
        ("signal_index", "u1"),
        ("figures", "<f4", MAX_FIGURES),
        ("weight", "<f4"),
        ("evidence", "<f4"),
        ("wash_distance", "<f4"),
        ("hit_count", "<u2"),
        ("chain_length", "<u2"),
        ("is_recolored", "?"),
        ("is_noisy_copy", "?"),
        ("is_dense", "?"),
        ("round_scores", "?"),
        ("is_banned", "?"),
    ]
)
"""One history entry. `is_dense` marks a query that reached `near_duplicate_threshold`."""
INDEXED_FIELDS = (
    *EMBEDDING_DIMENSIONS,
    "digest",
    "hub_digest",
    "wash_distance",
    "weight",
    "is_recolored",
    "is_noisy_copy",
    "is_dense",
    "is_banned",
)
MAX_STORED_COUNT = 65535
"""Counts are stored as uint16, and saturate."""

_MAX_EVIDENCE_ITEMS = 50
_WATCH_REASON = "The account reached the near-duplicate threshold."


def build_record(neighborhood: Neighborhood, profile: Profile) -> Records:
    """Return the history record of the neighborhood's query."""
    record = neighborhood.query.to_record(RECORD_DTYPE)
    record["hub_digest"] = neighborhood.hub_digest
    if profile.color_wash:
        record["wash_distance"] = profile.color_wash.measure_wash_distance(neighborhood)
    recoloring_matcher = profile.near_duplicate_matcher.recoloring_matcher
    record["is_recolored"] = len(recoloring_matcher.find_rows(neighborhood)) > 0
    _set_evidence_fields(record, neighborhood, profile)
    _set_near_duplicate_fields(record, neighborhood, profile)
    record["is_banned"] = record["evidence"] >= profile.ban_threshold or (
        profile.ban_near_duplicates and record["is_dense"]
    )
    return record


def is_banned(history: LogReplica) -> bool:
    return bool(len(history) and history["is_banned"][-1])


def is_watched(history: LogReplica, profile: Profile) -> bool:
    """Return whether a dense query is within both `watch_queries` and `watch_seconds`."""
    recent = slice(-profile.watch_queries, None)
    if not (is_dense := history["is_dense"][recent]).any():
        return False
    return bool(history.compute_ages()[recent][is_dense][-1] < profile.watch_seconds)


def build_verdict(history: LogReplica, index: int, profile: Profile) -> Verdict:
    """Return the verdict for the record at `index`, or the account's ban if it has one."""
    if is_banned(history):
        ban = _build_ban_verdict(history.get_records([-1])[0], profile)
        return replace(ban, clues=_list_evidence_items(history, profile))
    record = history.get_records([index])[0]
    round_scores = bool(record["round_scores"])
    should_watch = round_scores or is_watched(history, profile)
    noisy_copy_count = (
        int(np.count_nonzero(history["is_noisy_copy"])) - 1 if record["is_noisy_copy"] else 0
    )
    return Verdict(
        "watch" if should_watch else "allow",
        _WATCH_REASON if should_watch else "",
        round_scores=round_scores,
        evidence=float(record["evidence"]),
        near_duplicates=max(int(record["chain_length"]), noisy_copy_count),
    )


def format_finding(signal: Signal, figures: Figures) -> tuple[str, dict[str, float]]:
    """Return the signal's message and its figures by name, rounded to 4 significant digits."""
    named_figures = {
        name: float(f"{value:.4g}")
        for name, value in zip(signal.figure_names, figures, strict=False)
    }
    return signal.message_template.format(**named_figures), named_figures


def _set_evidence_fields(record: Records, neighborhood: Neighborhood, profile: Profile) -> None:
    """Record the first signal that triggers, and add its weight to the decayed evidence score."""
    history = neighborhood.history
    for signal_index, signal in enumerate(profile.signals):
        if (figures := signal.detect(neighborhood)) is not None:
            decay = 0.5 ** (history.compute_ages() / profile.half_life_seconds)
            is_isolated = (
                signal.weight < profile.min_standalone_weight
                and not history["weight"][neighborhood.indexes].any()
            )
            weight = profile.isolated_weight if is_isolated else signal.weight
            record["signal_index"], record["weight"] = signal_index, weight
            record["figures"][: len(figures)] = figures
            record["evidence"] = weight + history["weight"] @ decay
            record["hit_count"] = min(1 + np.count_nonzero(history["weight"]), MAX_STORED_COUNT)
            return


def _set_near_duplicate_fields(
    record: Records, neighborhood: Neighborhood, profile: Profile
) -> None:
    """Extend the longest chain among the near-duplicates, which avoids a search for all of them."""
    rows, is_noisy_copy = profile.near_duplicate_matcher.find_near_duplicates(neighborhood)
    if not rows:
        return
    history, threshold = neighborhood.history, profile.near_duplicate_threshold
    chain_length = 1 + int(neighborhood.records["chain_length"][rows].max())
    record["chain_length"] = min(chain_length, threshold)
    record["is_noisy_copy"] = is_noisy_copy
    record["is_dense"] = is_dense = chain_length >= threshold or (
        is_noisy_copy and np.count_nonzero(history["is_noisy_copy"]) >= threshold
    )
    record["round_scores"] = is_dense or is_watched(history, profile)


def _list_evidence_items(history: LogReplica, profile: Profile) -> tuple[EvidenceItem, ...]:
    indexes, items = history["weight"].nonzero()[0][-_MAX_EVIDENCE_ITEMS:], []
    for time, record in zip(history["time"][indexes], history.get_records(indexes), strict=True):
        signal = profile.signals[int(record["signal_index"])]
        finding, _ = format_finding(signal, record["figures"].tolist())
        weight, evidence = (round(float(record[name]), 2) for name in ("weight", "evidence"))
        items.append(EvidenceItem(float(time), signal.name, finding, weight, evidence))
    return tuple(items)


def _build_ban_verdict(record: Records, profile: Profile) -> Verdict:
    if record["evidence"] < profile.ban_threshold:
        limit = profile.near_duplicate_threshold
        reason = (
            f"The account exceeded the {profile.name} profile's limit of {limit} near-duplicates."
        )
        return Verdict("ban", reason, {"near_duplicates": limit + 1})
    evidence, hit_count = round(float(record["evidence"]), 2), int(record["hit_count"])
    threshold, signal = profile.ban_threshold, profile.signals[int(record["signal_index"])]
    finding, figures = format_finding(signal, record["figures"].tolist())
    return Verdict(
        "ban",
        f"Probing detected in {hit_count} {'query' if hit_count == 1 else 'queries'}: "
        f"evidence score {evidence:g} {'exceeds' if evidence > threshold else 'reaches'} "
        f"the ban threshold {threshold:g}. Last query: {finding} ({signal.name}).",
        {"evidence": evidence, "threshold": threshold, "hits": hit_count, **figures},
    )
