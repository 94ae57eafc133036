"""The results of an evasion attack."""

from dataclasses import dataclass, field

from attack_client.attack_runner import StopReason
from attack_client.evasion.images import Pixels
from attack_client.report import QueryCounts


@dataclass(frozen=True)
class ImageResult:
    """The result for one image. The defaults describe an image that was never queried."""

    query_count: int = 0
    original_label: int | None = None
    adversarial_label: int | None = None
    adversarial_image: Pixels | None = field(default=None, compare=False)
    """The query that succeeded, or None."""


@dataclass(frozen=True)
class EvasionReport:
    """One result per image, in order, and the total cost."""

    results: list[ImageResult]
    counts: QueryCounts
    stop_reason: StopReason
    stop_message: str

    @property
    def image_count(self) -> int:
        return len(self.results)

    @property
    def success_count(self) -> int:
        return sum(result.adversarial_image is not None for result in self.results)
