"""The detector of the `balanced` and `strict` profiles."""

import hashlib
import json
from collections.abc import Collection
from copy import copy
from dataclasses import astuple, replace

import torch

from defense import policy
from defense.cross_account import CrossAccountDetector
from defense.features.device_encoder import DeviceEncoder
from defense.features.encoder import Encoder
from defense.features.pixels import Pixels
from defense.history.log_replica import LogReplica, Records
from defense.history.memory import MemoryStore
from defense.history.replica_cache import ReplicaCache, Retention
from defense.history.store import Store, is_account_log
from defense.profiles import BALANCED, Profile
from defense.runtime.devices import resolve_device
from defense.similarity.campaigns import compute_fingerprint
from defense.similarity.knn import create_scan
from defense.similarity.neighborhood import Neighborhood
from defense.verdict import QueryTrace, Verdict

_HISTORY_FORMAT = 1
"""Increment when stored entries change meaning but the profile and record dtype do not."""
_MIN_SECRET_BYTES = 16
_CROSS_ACCOUNT_WATCH_REASON = "The query is a near-duplicate of queries from other new accounts."


class Detector:
    """Checks each query against the account's history. All methods are thread-safe.

    Detectors that differ in `secret`, `profile` or `model` keep separate histories in a store.

    Args:
        secret: At least 16 random bytes, which determine the sampled pixel positions. Processes
            that share `store` must use the same secret.
        profile: The signals and thresholds.
        store: The history store. Defaults to a new `MemoryStore`.
        retention: The limits on history length, age and replica memory.
        model: The name of the protected model.
        device: `auto`, `cpu` or `cuda[:n]`.

    Raises:
        ValueError: `secret` is too short, or `device` is unavailable.
    """

    def __init__(
        self,
        secret: bytes,
        profile: Profile = BALANCED,
        *,
        store: Store | None = None,
        retention: Retention | None = None,
        model: str = "",
        device: str | torch.device = "auto",
    ) -> None:
        if len(secret) < _MIN_SECRET_BYTES:
            raise ValueError(
                f"`secret` must be at least {_MIN_SECRET_BYTES} bytes, got {len(secret)}"
            )
        store, retention = store or MemoryStore(), retention or Retention()
        self._profile = profile
        device = resolve_device(device)
        self._encoder = Encoder(secret) if device.type == "cpu" else DeviceEncoder(secret, device)
        self._scan = create_scan(device)
        self._model = model
        self.version = self._compute_version()
        self._replicas = ReplicaCache(store, policy.RECORD_DTYPE, policy.INDEXED_FIELDS, retention)
        self._cross_account = CrossAccountDetector(
            store, self.version, profile, retention, self._scan
        )

    def with_profile(self, profile: Profile) -> Detector:
        """Return a detector for `profile` that shares the replica cache and cross-account logs."""
        detector = copy(self)
        detector._profile = profile
        detector.version = detector._compute_version()
        return detector

    def check(self, account: str, image: Pixels, epoch: str = "") -> Verdict:
        """Check a query and append it to the account's history.

        Args:
            account: The identifier of the sender.
            image: HxWx3, uint8 or float in 0..1, at least 16 pixels per side.
            epoch: Part of the history's key. A new value starts an empty history.

        Raises:
            ValueError: `image` has an invalid shape, dtype or range.
            HistoryUnavailableError: The store is unreachable.
        """
        query = self._encoder.extract_features(image)

        index, trace = -1, None

        def build_record(history: LogReplica) -> Records | None:
            nonlocal index, trace
            repeat_indexes = (history["digest"] == query.digest).nonzero()[0]
            index, trace = int(repeat_indexes[0]) if len(repeat_indexes) else -1, None
            if len(repeat_indexes) or policy.is_banned(history):
                return None
            neighborhood = Neighborhood(query, history, self._scan)
            record = policy.build_record(neighborhood, self._profile)
            if record["weight"] or record["is_banned"]:
                trace = QueryTrace(
                    compute_fingerprint(query),
                    neighborhood.nearest_change if len(neighborhood) else None,
                )
            return record

        with self._replicas.append(f"{self.version}:{epoch}:{account}", build_record) as history:
            verdict = policy.build_verdict(history, index, self._profile)
            is_new_account = len(history) <= self._profile.new_account_queries
            wash_distance = float(history["wash_distance"][index])
            is_recolored = history["is_recolored"][index]

        refusal = self._cross_account.check_shared_signals(account, query)
        refusal = refusal or self._cross_account.check_color_wash(account, query, wash_distance)
        if is_recolored:
            refusal = self._cross_account.check_mirrored_pair(account, query) or refusal
        if verdict.action != "ban" and refusal:
            verdict = replace(refusal, evidence=verdict.evidence)
        elif (
            verdict.action != "ban"
            and is_new_account
            and self._cross_account.extends_duplicate_chain(account, query)
        ):
            verdict = replace(
                verdict, action="watch", reason=_CROSS_ACCOUNT_WATCH_REASON, round_scores=True
            )
        return replace(verdict, trace=trace) if trace else verdict

    def forget(self, account: str, epoch: str = "") -> None:
        """Delete the account's history, its ban and its cross-account entries."""
        self._replicas.clear(f"{self.version}:{epoch}:{account}")
        self._cross_account.remove_account(account)

    def evict_replicas(self, accounts: Collection[str]) -> None:
        """Evict this process's replicas of the logs that `erase_accounts` modified."""
        self._replicas.evict(lambda log_name: is_account_log(log_name, accounts))
        self._cross_account.evict_replicas()

    def _compute_version(self) -> str:
        """Hash the values that define the stored entries, independently of identifier names."""
        signal_names = [signal.name for signal in self._profile.signals]
        columns = (policy.RECORD_DTYPE[name] for name in policy.RECORD_DTYPE.names or ())
        layout = [(column.base.str, column.shape) for column in columns]
        parts = [self._encoder.digest, astuple(self._profile), signal_names, layout, self._model]
        digest = hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()
        return f"{self._profile.name}-{_HISTORY_FORMAT}-{digest[:12]}"
