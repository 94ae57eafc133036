"""Estimators of the gradient of the loss with respect to the program's weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from attack_client.mapping import LabelMapping
from attack_client.program import PIXEL_LEVEL, FloatArray, Frame
from attack_client.tasks import Samples

if TYPE_CHECKING:  # Only a local model needs torch.
    from attack_client.local_model import LocalModel

PAPER_MU = 0.1
"""The L2 norm of the paper's probes."""
Scorer = Callable[[FloatArray], FloatArray]
"""Maps NxHxWx3 queries to NxL scores."""


@dataclass(frozen=True)
class StepInputs:
    """The weights, batch and label mapping at which one gradient is estimated."""

    frame: Frame
    weights: FloatArray
    batch: Samples
    mapping: LabelMapping
    rng: np.random.Generator

    def build_base_queries(self) -> FloatArray:
        """Return the batch's images embedded in the program, without perturbation."""
        return self.frame.build_program(self.weights).embed_images(self.batch.images)

    def compute_tanh_derivative(self) -> FloatArray:
        """Return the derivative of each program pixel with respect to its upsampled weight."""
        return (1 - self.frame.render_program(self.weights) ** 2) * self.frame.mask


class GradientEstimator(Protocol):
    @property
    def queries_per_image(self) -> int: ...

    def estimate_gradient(
        self, inputs: StepInputs, scorer: Scorer
    ) -> tuple[FloatArray, FloatArray]:
        """Return the batch's mean gradient, and the NxL scores of its images."""


@dataclass(frozen=True)
class OneSidedEstimator:
    """One-sided finite differences along random directions of norm `mu` (paper, equation 3)."""

    probe_mask: FloatArray
    """HxWx3: 1 where a probe may perturb the query, and 0 elsewhere."""
    direction_count: int
    """The paper's q."""
    probe_rms: float | None = None
    """In 8-bit levels. None selects `PAPER_MU`."""

    @property
    def mu(self) -> float:
        """The L2 norm of a probe."""
        if not self.probe_rms:
            return PAPER_MU
        return float(self.probe_rms * PIXEL_LEVEL * float(self.probe_mask.sum()) ** 0.5)

    @property
    def queries_per_image(self) -> int:
        return self.direction_count + 1

    def sample_directions(self, rng: np.random.Generator) -> FloatArray:
        """Return `direction_count` random unit vectors that are zero outside `probe_mask`."""
        directions = rng.standard_normal((self.direction_count, *self.probe_mask.shape), np.float32)
        directions *= self.probe_mask
        norms = np.sqrt(np.einsum("qhwc,qhwc->q", directions, directions))
        directions /= norms[:, None, None, None]
        return directions

    def estimate_gradient(
        self, inputs: StepInputs, scorer: Scorer
    ) -> tuple[FloatArray, FloatArray]:
        """Return the mean gradient and the base queries' scores, excluding refused probes."""
        gradient_sum, base_scores, mu = np.zeros_like(self.probe_mask), [], np.float32(self.mu)
        dimension = float(self.probe_mask.sum())  # The paper's b.
        for query, label in zip(inputs.build_base_queries(), inputs.batch.labels, strict=True):
            directions = self.sample_directions(inputs.rng)
            scores = scorer(np.concatenate([query[None], query + mu * directions]))
            losses = inputs.mapping.compute_focal_loss(scores, label)
            differences = losses[1:] - losses[0]
            answered_count = max(1, np.isfinite(differences).sum())
            coefficients = dimension / (answered_count * mu) * np.nan_to_num(differences)
            gradient_sum += np.tensordot(coefficients.astype("f"), directions, 1)
            base_scores.append(scores[0])
        pixel_gradient = gradient_sum * inputs.frame.mask / len(base_scores)
        return inputs.frame.project_to_weights(pixel_gradient), np.stack(base_scores)


@dataclass(frozen=True)
class AntitheticEstimator:
    """Central differences along random directions in weight space, one probe pair each."""

    probe_mask: FloatArray
    """HxWx3: 1 where a probe may perturb the query, and 0 elsewhere."""
    direction_count: int
    probe_rms: float
    """In 8-bit levels."""
    surrogate: LocalModel | None = None
    guidance: float = 0.0
    """The fraction of a direction's squared norm that lies along the surrogate's gradient."""
    pair_distinct_images: bool = False
    """Whether a pair's second probe uses another image of the same class, if the batch has one."""

    @property
    def queries_per_image(self) -> int:
        return 2 * self.direction_count

    def estimate_gradient(
        self, inputs: StepInputs, scorer: Scorer
    ) -> tuple[FloatArray, FloatArray]:
        """Return the mean gradient, and the geometric mean of each image's last pair of scores."""
        base_queries, labels, mask = (
            inputs.build_base_queries(),
            inputs.batch.labels,
            self.probe_mask,
        )
        batch_size = len(labels)
        pair_indices = np.arange(batch_size)
        if self.pair_distinct_images:
            for label in np.unique(labels):
                pair_indices[labels == label] = np.roll(pair_indices[labels == label], 1)
        prior = self._compute_surrogate_prior(inputs, base_queries)
        gradient_sum = np.zeros_like(inputs.weights)
        for _ in range(self.direction_count):
            directions = inputs.rng.standard_normal((batch_size, *gradient_sum.shape), np.float32)
            directions = np.float32(1 - self.guidance) ** 0.5 * directions + prior
            queries = np.empty((batch_size, 2, *mask.shape), np.float32)
            for row, direction in enumerate(directions):
                probe = inputs.frame.upsample_weights(direction) * mask
                probe *= self.probe_rms * PIXEL_LEVEL * (mask.sum() / np.vdot(probe, probe)) ** 0.5
                queries[row] = base_queries[row] + probe, base_queries[pair_indices[row]] - probe
            scores = scorer(queries.reshape(-1, *mask.shape))
            losses = inputs.mapping.compute_cross_entropy(scores, labels.repeat(2))
            differences = np.nan_to_num(losses[::2] - losses[1::2]).astype(np.float32)
            gradient_sum += np.tensordot(differences, directions, 1)
        gradient = gradient_sum / np.float32(self.direction_count * batch_size)
        return gradient, np.sqrt(scores[::2] * scores[1::2])

    def _compute_surrogate_prior(
        self, inputs: StepInputs, base_queries: FloatArray
    ) -> FloatArray | np.float32:
        """Return each image's surrogate gradient, scaled to a mean square of `guidance`."""
        if not self.surrogate or not self.guidance:
            return np.float32(0)
        pixel_gradients, _ = self.surrogate.compute_gradients(
            base_queries, inputs.batch.labels, inputs.mapping, use_focal_loss=False
        )
        frame = inputs.frame
        gradients = np.stack([frame.project_to_weights(g) for g in pixel_gradients * frame.mask])
        mean_squares = (gradients**2).mean((1, 2, 3), keepdims=True)
        scales = np.sqrt(self.guidance / np.maximum(mean_squares, 1e-30))
        return np.asarray(gradients * scales, np.float32)


@dataclass(frozen=True)
class WhiteBoxEstimator:
    """The exact gradient of a local model, by backpropagation. It sends no queries."""

    model: LocalModel
    use_focal_loss: bool
    queries_per_image = 0

    def estimate_gradient(
        self, inputs: StepInputs, scorer: Scorer
    ) -> tuple[FloatArray, FloatArray]:
        """Return the batch's mean gradient and scores. `scorer` is unused."""
        pixel_gradients, scores = self.model.compute_gradients(
            inputs.build_base_queries(), inputs.batch.labels, inputs.mapping, self.use_focal_loss
        )
        gradient = pixel_gradients.mean(0) * inputs.compute_tanh_derivative()
        return inputs.frame.project_to_weights(gradient), scores
