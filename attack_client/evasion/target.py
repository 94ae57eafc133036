"""One image under attack: sends its queries, enforces its budget and detects success."""

from collections.abc import Callable
from math import floor, inf
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from attack_client.api import QueryResult
from attack_client.disguises import QueryPerturbation
from attack_client.evasion.config import EvasionConfig
from attack_client.evasion.flag_strategy import Backoff, FlagStrategy
from attack_client.evasion.images import Pixels
from attack_client.evasion.margin import compute_margin
from attack_client.program import FloatArray

_MAX_CONSECUTIVE_CACHE_HITS = 1000
"""An attack that repeats earlier queries this many times in a row has no new query to send."""


class ImageFinishedError(Exception):
    """Exits an attack: it succeeded, spent the image's query budget, or has no new query."""


class _Feedback(NamedTuple):
    margin: float
    is_misclassified: bool


class ImageTarget:
    """The service's output as a function of a perturbation of one image.

    A perturbation is HxWx3 in 8-bit levels. It may exceed `epsilon`, but then cannot succeed.
    Responses are cached, so a repeated query is not sent. Any query may raise `ImageFinishedError`.

    Args:
        config: The attack's parameters.
        original: HxWx3, at the model's input size.
        send_query: Sends one image to the service.
        backoff: Notified of every response.
        rng: The source of the disguise's noise.
    """

    def __init__(
        self,
        config: EvasionConfig,
        original: Pixels,
        send_query: Callable[[Pixels], QueryResult],
        backoff: Backoff | None,
        rng: np.random.Generator,
    ) -> None:
        self.shape = original.shape
        self.epsilon = floor(config.epsilon)
        self.max_queries = config.max_queries_per_image
        self.query_count = 0
        self.original_label: int | None = None
        self.adversarial_label: int | None = None
        self.adversarial_image: Pixels | None = None
        self._original = original
        self._send_query = send_query
        self._backoff = backoff
        self._rng = rng
        self._disguise = QueryPerturbation(noise_rms=config.noise_rms)
        self._uses_flagged_scores = config.flag_strategy is FlagStrategy.IGNORE
        self._cache: dict[int, _Feedback] = {}
        self._consecutive_cache_hits = 0

    def query_original(self) -> None:
        """Set `original_label`, resending the original while it is refused. Call this first."""
        while self.original_label is None:
            self._cache[xxh3_64_intdigest(self._original.tobytes())] = self._query(self._original)

    def query_margin(self, perturbation: FloatArray) -> float:
        """Return the margin loss to minimize, or infinity if it was refused or discarded."""
        return self._get_feedback(perturbation).margin

    def is_misclassified(self, perturbation: FloatArray) -> bool:
        """Return whether the top label differs from the original's; False if it was refused."""
        return self._get_feedback(perturbation).is_misclassified

    def _get_feedback(self, perturbation: FloatArray) -> _Feedback:
        image = _quantize_image(self._original + perturbation)
        digest = xxh3_64_intdigest(image.tobytes())
        if digest in self._cache:
            self._consecutive_cache_hits += 1
            if self._consecutive_cache_hits > _MAX_CONSECUTIVE_CACHE_HITS:
                raise ImageFinishedError
        else:
            self._consecutive_cache_hits = 0
            self._cache[digest] = self._query_with_disguise(image)
        return self._cache[digest]

    def _query_with_disguise(self, image: Pixels) -> _Feedback:
        if not self._disguise.noise_rms:
            return self._query(image)
        feedback = self._query(_quantize_image(self._disguise.perturb_image(image, self._rng)))
        if feedback.is_misclassified and self._is_within_epsilon(image):
            # The noise exceeded epsilon, so only a query without it can be a success.
            return self._query(image)
        return feedback

    def _query(self, image: Pixels) -> _Feedback:
        if self.query_count >= self.max_queries:
            raise ImageFinishedError
        result = self._send_query(image)
        self.query_count += 1
        is_flagged = bool(result.code) or result.scores_rounded
        margin, is_misclassified = inf, False
        if result.predictions:
            # The top label is exact even in a flagged response, so no strategy discards it.
            top_label = result.predictions[0].index
            if self.original_label is None:
                self.original_label = top_label
            is_misclassified = top_label != self.original_label
            if is_misclassified and self._is_within_epsilon(image):
                self.adversarial_image, self.adversarial_label = image, top_label
                raise ImageFinishedError
            if self._uses_flagged_scores or not is_flagged:
                margin = compute_margin(result, self.original_label)
        if self._backoff:
            self._backoff.record_response(is_flagged)
        return _Feedback(margin, is_misclassified)

    def _is_within_epsilon(self, image: Pixels) -> bool:
        return bool(np.abs(image.astype(np.int16) - self._original).max() <= self.epsilon)


def _quantize_image(image: FloatArray) -> Pixels:
    """Round and clip `image`, which is overwritten, to 0..255."""
    return np.rint(image, out=image).clip(0, 255, out=image).astype(np.uint8)
