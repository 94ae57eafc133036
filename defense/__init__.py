"""Stateful detection of model probing, for any server that classifies images."""

from defense.detector import Detector
from defense.history.memory import MemoryStore
from defense.history.redis import RedisStore
from defense.history.replica_cache import Retention
from defense.history.store import HistoryUnavailableError
from defense.paper.detector import PaperDetector
from defense.paper.network import SiameseEncoder
from defense.profiles import BALANCED, STRICT
from defense.rounding import top_scores
from defense.verdict import Verdict

__all__ = [
    "BALANCED",
    "STRICT",
    "Detector",
    "HistoryUnavailableError",
    "MemoryStore",
    "PaperDetector",
    "RedisStore",
    "Retention",
    "SiameseEncoder",
    "Verdict",
    "top_scores",
]
