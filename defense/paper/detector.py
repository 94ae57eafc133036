"""The published rule (section 3.1): ban if the mean k-NN distance is below rho."""

import hashlib
from collections.abc import Collection, Iterable
from typing import Protocol

import numpy as np
import torch

from defense.features.pixels import Floats, Pixels, to_levels
from defense.history.log_replica import LogReplica, Records
from defense.history.memory import MemoryStore
from defense.history.replica_cache import ReplicaCache, Retention
from defense.history.store import Store, is_account_log
from defense.similarity.knn import DistanceScan, create_scan, scan_on_cpu
from defense.verdict import DetectorProtocol, Verdict

DEFAULT_K = 50


class SimilarityEncoder(Protocol):
    """Maps an HxWx3 image in 0..255 to an embedding. `digest` identifies the weights."""

    dimensions: int

    @property
    def device(self) -> torch.device: ...

    @property
    def digest(self) -> str: ...

    def embed(self, levels: Floats) -> Floats: ...


class PaperDetector:
    """The paper's detector, which implements `DetectorProtocol`.

    A detection clears the account's history. Only the ban remains, until `forget` or expiry.

    Args:
        encoder: The similarity encoder.
        rho: The mean distance below which the account is banned.
        k: The number of nearest neighbors.
        store: The history store. Defaults to a new `MemoryStore`.
        retention: The limits on history length, age and replica memory.
        model: The name of the protected model. Each name has separate histories.

    Raises:
        ValueError: `k` is below 1 or above `retention.queries`.
    """

    def __init__(
        self,
        encoder: SimilarityEncoder,
        rho: float,
        k: int = DEFAULT_K,
        *,
        store: Store | None = None,
        retention: Retention | None = None,
        model: str = "",
    ) -> None:
        retention = retention or Retention()
        if not 1 <= k <= retention.queries:
            raise ValueError(
                f"`k` ({k}) must be between 1 and `retention.queries` ({retention.queries})"
            )
        self._encoder = encoder
        self._scan = create_scan(encoder.device)
        self._rho = rho
        self._k = k
        identity = hashlib.sha256(f"{encoder.digest} {rho} {k} {model}".encode()).hexdigest()
        self.version = f"paper-1-{identity[:12]}"
        self._dtype = np.dtype([("embedding", "<f4", encoder.dimensions), ("distance", "<f8")])
        self._replicas = ReplicaCache(
            store or MemoryStore(), self._dtype, ["embedding", "distance"], retention
        )

    def check(self, account: str, image: Pixels, epoch: str = "") -> Verdict:
        """Check a query and append it to the account's history for `epoch`.

        Raises:
            ValueError: `image` has an invalid shape, dtype or range.
            HistoryUnavailableError: The store is unreachable.
        """
        embedding = self._encoder.embed(to_levels(image))

        def build_record(history: LogReplica) -> Records | None:
            if len(history) and history["distance"][-1] < self._rho:
                return None
            distance = compute_mean_distance(embedding, history["embedding"], self._k, self._scan)
            return np.array((embedding, distance), self._dtype)

        with self._replicas.append(
            f"{self.version}:{epoch}:{account}", build_record, self._is_detection
        ) as history:
            distance = float(history["distance"][-1])
        if distance >= self._rho:
            return Verdict()
        return Verdict(
            "ban",
            f"The mean distance to the account's {self._k} nearest earlier queries was "
            f"{distance:.4g}, below rho = {self._rho:.4g}.",
            {"mean_distance": distance, "rho": self._rho, "k": self._k},
        )

    def forget(self, account: str, epoch: str = "") -> None:
        """Delete the account's history and its ban."""
        self._replicas.clear(f"{self.version}:{epoch}:{account}")

    def evict_replicas(self, accounts: Collection[str]) -> None:
        """Evict this process's replicas of the logs of `accounts`."""
        self._replicas.evict(lambda log_name: is_account_log(log_name, accounts))

    def _is_detection(self, record: Records) -> bool:
        return bool(record["distance"] < self._rho)


def compute_mean_distance(
    embedding: Floats, history_embeddings: Floats, k: int, scan: DistanceScan = scan_on_cpu
) -> float:
    """Return the mean distance to the `k` nearest rows, or infinity with fewer than `k` rows."""
    if len(history_embeddings) < k:
        return float("inf")
    [distances] = scan([(embedding, history_embeddings)])
    return float(np.partition(distances, k - 1)[:k].mean())


def count_detections(
    detector: DetectorProtocol, images: Iterable[Pixels], account: str = "stream"
) -> int:
    """Return the paper's D: the detections in one stream, with a reset after each."""
    detection_count = 0
    for image in images:
        if detector.check(account, image).action == "ban":
            detection_count += 1
            detector.forget(account)
    return detection_count


def compute_sigma_star(detection_count: int, query_count: int, k: int = DEFAULT_K) -> float:
    """Return the detection count as a fraction of the maximum possible (equation 5)."""
    return (k + 1) * detection_count / query_count
