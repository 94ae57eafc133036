"""Trains a program by backpropagation through a local model. Sends no queries."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from attack_client.attack_config import AttackConfig, ProbeRegion
from attack_client.local_model import LocalModel
from attack_client.mapping import LabelArray
from attack_client.program import Frame, Program
from attack_client.tasks import Samples
from attack_client.transform import PARAMETER_COUNT, TransformProgram, TransformWeights, to_tensor

_COARSE_GRID_SIZES = (7, 28)
"""Summed with a field's finest grid, because low frequencies converge slowly without them."""
_MAPPING_DECAY = 0.97
"""Per step, of the mean scores from which the label mapping is derived."""
_SURROGATE_GRID_SIZE = 8
"""Finer patterns are specific to the surrogate, and do not transfer."""
_SURROGATE_LEARNING_RATE = 0.08
_SURROGATE_OFFSET_SCALE = 1 / 3
_SURROGATE_INPUT_SIZE = (128, 128)
_MAX_SURROGATE_CLASSES = 10
"""Per step."""
_CONTRASTIVE_EXPONENT, _CONTRASTIVE_EPSILON = 3, 0.02


class _Field:
    """A trainable 3-channel image: the sum of square grids, each upsampled to `size`."""

    def __init__(self, size: tuple[int, int], grid_size: int) -> None:
        finest_size = (grid_size, grid_size) if grid_size else size
        sizes = [(side, side) for side in _COARSE_GRID_SIZES if 2 * side <= min(finest_size)]
        self.grids = [torch.zeros(1, 3, *s, requires_grad=True) for s in (*sizes, finest_size)]
        self._size = size

    def render(self) -> Tensor:
        grids = [functional.interpolate(grid, self._size, mode="bilinear") for grid in self.grids]
        return torch.cat(grids).sum(0)


class _LabelLoss:
    """Raises the labels of the true class above all others.

    Every label belongs to the classes whose images have recently scored highest on it, so the
    mapping follows the program, and the model may have fewer labels than the task has classes.
    """

    def __init__(self, class_count: int, label_count: int) -> None:
        self._score_sums = torch.full((class_count, label_count), 1e-5)

    def __call__(self, scores: Tensor, true_labels: Tensor) -> Tensor:
        self._score_sums.mul_(_MAPPING_DECAY).index_add_(0, true_labels, scores.detach())
        mapping = functional.normalize((self._score_sums + 1e-6) ** 2, p=1, dim=0, eps=1e-30)
        class_logits = (scores @ mapping.T + 1e-12).log()
        sharpened_loss = functional.cross_entropy(2 * class_logits, true_labels)
        return sharpened_loss + functional.nll_loss(class_logits, true_labels)


def count_white_box_steps(config: AttackConfig, samples: Samples) -> int:
    return config.epochs * max(len(samples) // config.batch_size, 1)


def train_white_box(
    config: AttackConfig, model: LocalModel, samples: Samples, on_step: Callable[[], None]
) -> Program:
    """Train a program for `model` itself, so that its top label identifies the class.

    With `config.probe_region` FRAME, the task's image stays unchanged inside a trained frame.
    """
    rng = np.random.default_rng([config.seed, 4])
    sample_weights = 1 / np.bincount(samples.labels)[samples.labels]
    compute_loss = _LabelLoss(int(samples.labels.max()) + 1, model.label_count)
    program = (_TrainableFrame if config.probe_region is ProbeRegion.FRAME else _TrainableOverlay)(
        model.input_size, samples.images, config.grid_size
    )
    step_count = count_white_box_steps(config, samples)
    for _ in _run_adam(program.tensors, config.step_size, step_count):
        indices = rng.choice(
            len(samples), config.batch_size, p=sample_weights / sample_weights.sum()
        )
        batch = samples[indices]
        scores = model.compute_log_scores(program.render_queries(batch.images)).exp()
        compute_loss(scores, torch.from_numpy(batch.labels)).backward()
        on_step()
    return program.build_program()


def train_on_surrogate(
    model: LocalModel, program: TransformProgram, samples: Samples, step_count: int, seed: int
) -> TransformProgram:
    """Return `program`, trained so that the classes form clusters in the features of `model`.

    A program that targets labels does not transfer between architectures, but separated features
    do. So the surrogate needs neither the labels nor the input size of the target.
    """
    rng = np.random.default_rng([seed, 5])
    small_program = replace(program, input_size=_SURROGATE_INPUT_SIZE)
    parameters = torch.zeros(PARAMETER_COUNT, requires_grad=True)
    gain, offset = (_Field(samples.images.shape[1:3], _SURROGATE_GRID_SIZE) for _ in range(2))

    def render_weights() -> TransformWeights[Tensor]:
        return TransformWeights(
            parameters, gain.render(), offset.render() * _SURROGATE_OFFSET_SCALE
        )

    tensors = [parameters, *gain.grids, *offset.grids]
    for _ in _run_adam(tensors, _SURROGATE_LEARNING_RATE, step_count):
        images = samples.images[_sample_same_class_pairs(samples.labels, rng)]
        features = model.compute_features(small_program.render_queries(images, render_weights()))
        first, second = functional.normalize(features).chunk(2)
        distances = torch.cdist(first, second) ** 2
        logits = -_CONTRASTIVE_EXPONENT * (distances + _CONTRASTIVE_EPSILON).log()
        targets = torch.arange(len(logits)).repeat(2)
        functional.cross_entropy(torch.cat([logits, logits.T]), targets).backward()
    return _replace_weights(program, render_weights())


class _TrainableFrame:
    def __init__(
        self, input_size: tuple[int, int], images: NDArray[np.uint8], grid_size: int
    ) -> None:
        self._frame = Frame(input_size, images.shape[1])
        self._field = _Field(input_size, grid_size)
        self.tensors = self._field.grids

    def render_queries(self, images: NDArray[np.uint8]) -> Tensor:
        queries = self._field.render().tanh().repeat(len(images), 1, 1, 1)
        queries[:, :, *self._frame.window] = to_tensor(images)
        return queries

    def build_program(self) -> Program:
        weights = self._field.render().detach().permute(1, 2, 0).contiguous().numpy()
        return self._frame.build_program(weights)


class _TrainableOverlay:
    """The fields of a `TransformProgram` whose image fills the input."""

    def __init__(
        self, input_size: tuple[int, int], images: NDArray[np.uint8], grid_size: int
    ) -> None:
        self._program = TransformProgram.from_images(images, input_size)
        self._gain, self._offset = (_Field(images.shape[1:3], grid_size) for _ in range(2))
        self.tensors = [*self._gain.grids, *self._offset.grids]

    def render_queries(self, images: NDArray[np.uint8]) -> Tensor:
        return self._program.render_queries(images, self._render_weights())

    def build_program(self) -> Program:
        return _replace_weights(self._program, self._render_weights())

    def _render_weights(self) -> TransformWeights[Tensor]:
        parameters = torch.zeros(PARAMETER_COUNT)
        return TransformWeights(parameters, 2 * self._gain.render(), self._offset.render())


def _run_adam(tensors: list[Tensor], learning_rate: float, step_count: int) -> Iterator[None]:
    """Yield once per step for the caller's backward pass. The rate decays after the first third."""
    optimizer = torch.optim.Adam(tensors, learning_rate, betas=(0.9, 0.99))
    for step in range(step_count):
        optimizer.param_groups[0]["lr"] = learning_rate * min(1, 1.5 * (1 - step / step_count))
        optimizer.zero_grad()
        yield
        optimizer.step()


def _sample_same_class_pairs(labels: LabelArray, rng: np.random.Generator) -> LabelArray:
    """Return 2C indices, in which index i and index C + i have the same class."""
    classes = rng.permutation(np.unique(labels))[:_MAX_SURROGATE_CLASSES]
    pairs = [np.resize(rng.permutation(np.flatnonzero(labels == label)), 2) for label in classes]
    return np.stack(pairs, 1).ravel()


def _replace_weights(
    program: TransformProgram, weights: TransformWeights[Tensor]
) -> TransformProgram:
    return replace(program, weights=TransformWeights(*(w.detach().numpy() for w in weights)))
