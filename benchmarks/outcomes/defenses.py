"""The defenses under comparison, one per column."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Protocol

from benchmarks.outcomes.baselines.blacklight import Blacklight
from benchmarks.outcomes.baselines.piha import Piha
from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.paper_encoder import load_paper_encoder
from benchmarks.outcomes.served_model import ServedModel
from defense import BALANCED, Detector, MemoryStore, PaperDetector, Verdict
from defense.features.pixels import Pixels

SIGNAL_NAMES = tuple(signal.name for signal in BALANCED.signals)


class QueryDetector(Protocol):
    def check(self, account: str, image: Pixels) -> Verdict: ...


class DefenseKind(StrEnum):
    OFF = "off"
    PAPER = "paper"
    BALANCED = "balanced"
    BLACKLIGHT = "Blacklight"
    PIHA = "PIHA"


@dataclass(frozen=True)
class Defense:
    """One configuration of a column. `disabled_signals` applies only to `balanced`."""

    kind: DefenseKind
    secret_index: int = 0
    disabled_signals: tuple[str, ...] = ()

    @property
    def is_under_test(self) -> bool:
        """Whether this is one of the product's detectors, whose runs are never cached."""
        return self.kind in (DefenseKind.PAPER, DefenseKind.BALANCED)

    def create_detector(
        self, environment: Environment, model: ServedModel, clock: Callable[[], float]
    ) -> QueryDetector | None:
        """Return a detector with an empty history, or None for `off`."""
        dataset, store = environment.dataset, MemoryStore(clock=clock)
        secret = dataset.derive_secret(f"{self.kind} {self.secret_index}")
        match self.kind:
            case DefenseKind.OFF:
                return None
            case DefenseKind.PAPER:
                calibrated = load_paper_encoder(
                    dataset.directory, environment.output_directory, model.preprocessing
                )
                return PaperDetector(calibrated.encoder, calibrated.rho, store=store)
            case DefenseKind.BALANCED:
                signals = tuple(s for s in BALANCED.signals if s.name not in self.disabled_signals)
                profile = replace(BALANCED, signals=signals)
                return Detector(secret, profile, store=store, device="cpu")
            case DefenseKind.BLACKLIGHT:
                return Blacklight(secret, model.input_size)
            case DefenseKind.PIHA:
                return Piha()


UNDEFENDED = Defense(DefenseKind.OFF)


def list_defenses(secret_count: int, disabled_signals: Collection[str] = ()) -> list[Defense]:
    """Return one defense per kind, except that `balanced` appears once per secret."""
    defenses = [Defense(kind) for kind in DefenseKind if kind is not DefenseKind.BALANCED]
    signal_names = tuple(sorted(disabled_signals))
    return defenses + [Defense(DefenseKind.BALANCED, i, signal_names) for i in range(secret_count)]
