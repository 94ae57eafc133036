"""Gradient descent on the program's weights (paper, algorithm 1)."""

from dataclasses import dataclass, replace

import numpy as np

from attack_client.attack_config import AttackConfig, MappingStrategy, Method
from attack_client.estimator import GradientEstimator, OneSidedEstimator, Scorer, StepInputs
from attack_client.fitting import fit_mapping
from attack_client.mapping import LabelArray, LabelMapping
from attack_client.program import FloatArray, Frame, Program
from attack_client.tasks import Samples

SCORING_BATCH_SIZE = 48
_MAX_RECENT_SCORES = 1500


@dataclass(frozen=True)
class TrainingState:
    """The state needed to resume training. Immutable, so SIGINT cannot leave a partial update."""

    weights: FloatArray
    mapping: LabelMapping
    recent_scores: FloatArray
    """The NxL scores of the latest training images, for refitting the mapping."""
    recent_labels: LabelArray
    """The class index of each row of `recent_scores`."""
    step_count: int = 0
    first_moment: FloatArray | float = 0.0
    """Adam's moving average of the gradient."""
    second_moment: FloatArray | float = 0.0
    """Adam's moving average of the squared gradient."""
    best_weights: FloatArray | None = None
    """Overrides `weights` in the result: the lowest-loss epoch's, or zeros for the baseline."""
    epoch_losses: tuple[float, ...] = ()


def score_samples(scorer: Scorer, program: Program, samples: Samples) -> FloatArray:
    """Return the NxL scores of `samples` embedded in `program`."""
    scores = []
    for start in range(0, len(samples), SCORING_BATCH_SIZE):
        images = samples.images[start : start + SCORING_BATCH_SIZE]
        scores.append(scorer(program.embed_images(images)))
    return np.concatenate(scores)


@dataclass(frozen=True)
class Trainer:
    """Runs training steps. Each is seeded by its index, so a resumed run is reproducible."""

    config: AttackConfig
    frame: Frame
    samples: Samples
    estimator: GradientEstimator
    total_steps: int
    """The length of the learning rate schedule."""

    def run_step(self, state: TrainingState, scorer: Scorer) -> TrainingState:
        """Return the state after training on the next batch."""
        config = self.config
        batch_size = min(config.batch_size, len(self.samples))
        batches_per_epoch = len(self.samples) // batch_size
        epoch, batch_index = divmod(state.step_count, batches_per_epoch)
        indices = self._sample_epoch_indices(epoch)[batch_index * batch_size :][:batch_size]
        batch = self.samples[indices]
        rng = np.random.default_rng([config.seed, 1, state.step_count])
        inputs = StepInputs(self.frame, state.weights, batch, state.mapping, rng)
        gradient, scores = self.estimator.estimate_gradient(inputs, scorer)
        state = self._update_weights(replace(state, step_count=state.step_count + 1), gradient)
        if config.remap_interval and config.mapping_strategy is MappingStrategy.FITTED:
            state = self._update_mapping(state, scores, batch.labels)
        if isinstance(self.estimator, OneSidedEstimator) and batch_index == batches_per_epoch - 1:
            state = self._update_best_weights(state, scorer)
        return state

    def _sample_epoch_indices(self, epoch: int) -> LabelArray:
        rng, labels = np.random.default_rng([self.config.seed, 0, epoch]), self.samples.labels
        if self.config.method is Method.PAPER:
            return rng.permutation(len(labels))
        # Weight by inverse class frequency, because the objective is balanced accuracy.
        sample_weights = 1 / np.bincount(labels)[labels]
        return rng.choice(len(labels), len(labels), p=sample_weights / sample_weights.sum())

    def _update_weights(self, state: TrainingState, gradient: FloatArray) -> TrainingState:
        """Apply SGD for the paper's estimator, and otherwise Adam with linear rate decay."""
        learning_rate, step = self.config.step_size, state.step_count
        if isinstance(self.estimator, OneSidedEstimator):
            return replace(state, weights=state.weights - np.float32(learning_rate) * gradient)
        first_moment = 0.9 * state.first_moment + 0.1 * gradient
        second_moment = 0.99 * state.second_moment + 0.01 * gradient**2
        learning_rate *= max(1 - 0.9 * step / self.total_steps, 0.1) / (1 - 0.9**step)
        update = learning_rate * first_moment / (np.sqrt(second_moment / (1 - 0.99**step)) + 1e-12)
        return replace(
            state,
            weights=np.asarray(state.weights - update, np.float32),
            first_moment=np.asarray(first_moment, np.float32),
            second_moment=np.asarray(second_moment, np.float32),
        )

    def _update_mapping(
        self, state: TrainingState, scores: FloatArray, true_labels: LabelArray
    ) -> TrainingState:
        """Buffer the batch's scores, and refit the mapping every `remap_interval` steps."""
        scores = np.concatenate([state.recent_scores, scores])[-_MAX_RECENT_SCORES:]
        true_labels = np.concatenate([state.recent_labels, true_labels])[-_MAX_RECENT_SCORES:]
        state = replace(state, recent_scores=scores, recent_labels=true_labels)
        if state.step_count % self.config.remap_interval:
            return state
        class_count, labels_per_class = state.mapping.source_labels.shape
        mapping = fit_mapping(scores, true_labels, class_count, labels_per_class, state.mapping)
        return replace(state, mapping=mapping)

    def _update_best_weights(self, state: TrainingState, scorer: Scorer) -> TrainingState:
        """Record the epoch's training loss, and keep the weights if it is the lowest so far."""
        scores = score_samples(scorer, self.frame.build_program(state.weights), self.samples)
        losses = state.mapping.compute_focal_loss(scores, self.samples.labels)
        if not (finite_losses := losses[np.isfinite(losses)].tolist()):
            return state
        epoch_losses = (*state.epoch_losses, float(np.mean(finite_losses)))
        is_best = epoch_losses[-1] == min(epoch_losses)
        best_weights = state.weights if is_best else state.best_weights
        return replace(state, epoch_losses=epoch_losses, best_weights=best_weights)
