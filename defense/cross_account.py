"""Detects attacks that are distributed over several accounts.

Any account can write to the shared logs, so these checks never ban. They refuse only a query whose
own pixels contain an adversarial program or a probe, or that recolors a frame which the same
account sent before. An attacker therefore cannot get a popular benign image refused by probing it.
"""

from dataclasses import replace

import numpy as np
import xxhash

from defense.features.query_features import EMBEDDING_DIMENSIONS, FEATURE_FIELDS, QueryFeatures
from defense.features.sampling import BORDER, CENTER
from defense.features.statistics import rms
from defense.history.log_replica import LogReplica, Records
from defense.history.replica_cache import ReplicaCache, Retention
from defense.history.store import Store
from defense.policy import MAX_STORED_COUNT, format_finding
from defense.profiles import Profile
from defense.signals.signal import SingleQuerySignal
from defense.similarity.knn import DistanceScan
from defense.similarity.neighborhood import Neighborhood
from defense.verdict import Verdict

SHARED_LOG_SUFFIXES = ("-crowd:suspects", "-crowd:recoloured", "-crowd:newcomers")
"""Frozen: the key suffixes of the logs of suspicious, recolored and new accounts' queries."""

_RECORD_DTYPE = np.dtype(
    [("account_hash", "<u8"), *FEATURE_FIELDS, ("flags", "<u2"), ("chain_length", "<u2")]
)
"""`account_hash` comes first, so that entries can be removed by prefix in any format version."""
_INDEXED_FIELDS = (*EMBEDDING_DIMENSIONS, "digest", "account_hash", "flags")
_LOG_CAPACITY = 1000
_COLOR_WASH_FLAG = 1 << 15
"""Set if `ColorWash` triggered on the query. The low bits index the single-query signals."""
_MAX_CENTER_TO_BORDER_CHANGE = 1.5
"""Above this ratio of RMS changes, two queries contain different images."""


class CrossAccountDetector:
    """Checks queries against logs that all accounts share. Each check also appends the query."""

    def __init__(
        self,
        store: Store,
        log_prefix: str,
        profile: Profile,
        retention: Retention,
        scan: DistanceScan,
    ) -> None:
        self._profile = profile
        self._scan = scan
        self._signals = [
            signal for signal in profile.signals if isinstance(signal, SingleQuerySignal)
        ]
        self._store = store
        shared_retention = replace(retention, queries=_LOG_CAPACITY)
        self._replicas = ReplicaCache(store, _RECORD_DTYPE, _INDEXED_FIELDS, shared_retention)
        self._log_names = [log_prefix + suffix for suffix in SHARED_LOG_SUFFIXES]
        self._suspicious_log, self._recolored_log, self._new_account_log = self._log_names

    def check_shared_signals(self, account: str, query: QueryFeatures) -> Verdict | None:
        """Return a refusal if `query` shows a single-query signal seen from other accounts."""
        present_signals = [
            (1 << index, signal)
            for index, signal in enumerate(self._signals)
            if signal.is_present_in(query)
        ]
        if not present_signals:
            return None
        record, verdict = _create_record(account, query), None
        record["flags"] = sum(flag for flag, _ in present_signals)

        def build_record(log: LogReplica) -> Records | None:
            nonlocal verdict
            verdict, neighborhood = None, Neighborhood(query, log, self._scan)
            other_flags = log["flags"][log["account_hash"] != record["account_hash"]]
            for flag, signal in present_signals:
                if np.count_nonzero(other_flags & flag) < self._profile.min_cross_account_matches:
                    continue
                if (figures := signal.detect(neighborhood)) is not None:
                    finding, named_figures = format_finding(signal, figures)
                    reason = f"Matches queries from other accounts: {finding} ({signal.name})."
                    verdict = Verdict("refuse", reason, named_figures)
                    break
            return None if query.digest in log["digest"] else record

        with self._replicas.append(self._suspicious_log, build_record):
            return verdict

    def check_color_wash(
        self, account: str, query: QueryFeatures, wash_distance: float
    ) -> Verdict | None:
        """Return a refusal if `query` continues other accounts' color perturbations of a frame.

        Args:
            account: The sender of `query`.
            query: The query to check.
            wash_distance: The result of `ColorWash.measure_wash_distance` on the account's own
                history. 0 skips the check.
        """
        if not wash_distance or not (signal := self._profile.color_wash):
            return None
        record, account_count = _create_record(account, query), 0

        def build_record(log: LogReplica) -> Records | None:
            nonlocal account_count
            neighborhood, account_count = Neighborhood(query, log, self._scan), 0
            if len(neighborhood):
                record["flags"] = _COLOR_WASH_FLAG * (signal.detect(neighborhood) is not None)
                # Closer frames are duplicates, as when many accounts send the same video.
                distances = neighborhood.frame_distances
                is_in_range = (distances > wash_distance / 2) & (distances < 2 * wash_distance)
                hashes = log["account_hash"][is_in_range & (log["flags"] == _COLOR_WASH_FLAG)]
                account_count = len(np.setdiff1d(hashes, record["account_hash"]))
            return None if query.digest in log["digest"] else record

        with self._replicas.append(self._suspicious_log, build_record):
            if account_count < self._profile.min_cross_account_matches:
                return None
        reason = (
            f"The account sent one frame with two random color perturbations, and {account_count} "
            f"other accounts sent further perturbations of it ({signal.name})."
        )
        return Verdict("refuse", reason, {"accounts": account_count})

    def check_mirrored_pair(self, account: str, query: QueryFeatures) -> Verdict | None:
        """Return a refusal if `query` completes an antithetic pair with another account's query.

        Both must contain the same image, so inducing a false positive requires the entire query.
        """
        if not (signal := self._profile.mirrored_frames):
            return None
        record, is_paired = _create_record(account, query), False

        def build_record(log: LogReplica) -> Records | None:
            nonlocal is_paired
            if len(repeat_indexes := np.flatnonzero(log["digest"] == query.digest)):
                is_paired = bool(log["flags"][repeat_indexes[0]])
                return None
            neighborhood, is_paired = Neighborhood(query, log, self._scan), False
            if pairs := signal.find_pairs(neighborhood):
                partner = log.get_records(pairs.indexes[:1])[0]
                change = query.cells - partner["cells"]
                # One pair in five fails the signal's correlation test by chance, so the test is
                # skipped if a related query is already flagged.
                is_paired = bool(
                    partner["account_hash"] != record["account_hash"]
                    and rms(change[CENTER]) < _MAX_CENTER_TO_BORDER_CHANGE * rms(change[BORDER])
                    and (log["flags"][pairs.indexes].any() or signal.detect(neighborhood))
                )
            record["flags"] = is_paired
            return record

        with self._replicas.append(self._recolored_log, build_record):
            reason = f"The frame completes an antithetic pair across accounts ({signal.name})."
            return Verdict("refuse", reason) if is_paired else None

    def extends_duplicate_chain(self, account: str, query: QueryFeatures) -> bool:
        """Return whether a new account's `query` reaches `cross_account_chain_threshold`.

        An exact repeat keeps its original chain length, so a popular image that many accounts send
        in a few encodings does not lengthen the chain.
        """
        record, chain_length = _create_record(account, query), 0

        def build_record(log: LogReplica) -> Records | None:
            nonlocal chain_length
            if len(repeat_indexes := np.flatnonzero(log["digest"] == query.digest)):
                chain_length = int(log.get_records(repeat_indexes[:1])["chain_length"][0])
                return None
            neighborhood, chain_length = Neighborhood(query, log, self._scan), 0
            if rows := self._profile.near_duplicate_matcher.find_near_duplicates(neighborhood)[0]:
                longest_chain = int(neighborhood.records["chain_length"][rows].max())
                chain_length = min(1 + longest_chain, MAX_STORED_COUNT)
            record["chain_length"] = chain_length
            return record

        with self._replicas.append(self._new_account_log, build_record):
            return chain_length >= self._profile.cross_account_chain_threshold

    def remove_account(self, account: str) -> None:
        """Remove the account's entries from the shared logs."""
        for log_name in self._log_names:
            self._store.remove_entries(log_name, hash_account(account))

    def evict_replicas(self) -> None:
        """Evict this process's replicas of the shared logs."""
        self._replicas.evict(self._log_names.__contains__)


def hash_account(account: str) -> bytes:
    """Return the 8-byte prefix of the account's entries in the shared logs."""
    return xxhash.xxh3_64_digest(account.encode(errors="surrogatepass"))


def _create_record(account: str, query: QueryFeatures) -> Records:
    record = query.to_record(_RECORD_DTYPE)
    record["account_hash"] = int.from_bytes(hash_account(account), "little")
    return record
