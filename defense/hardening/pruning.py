"""Stochastic activation pruning."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "prelu", "elu"),
    *("gelu", "silu", "mish", "hardswish", "hardtanh"),
}


class ActivationPruning(TorchFunctionMode):
    """A context in which the output of every activation function on this thread is pruned.

    It intercepts function calls instead of modules, so it also covers exported and functional
    networks.
    """

    def __init__(self, sample_ratio: float, rng: np.random.Generator) -> None:
        super().__init__()
        self._sample_ratio, self._rng = sample_ratio, rng
        self.pruned_map_count = 0
        """The number of activation maps pruned so far."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.__name__.partition(".")[0].rstrip("_") not in _ACTIVATIONS:
            return result
        self.pruned_map_count += 1
        mask = self._sample_scaled_mask(result.detach())
        if result is args[0] and not result.requires_grad:
            return result.mul_(mask)  # The caller of an in-place function may ignore its result.
        return result * mask

    def _sample_scaled_mask(self, activations: Tensor) -> Tensor:
        """Return a random mask, scaled by the inverse of each activation's keep probability.

        That probability equals the chance of being drawn when sampling in proportion to magnitude.
        Independent Bernoulli trials have the same marginals and are much faster.
        """
        magnitudes = activations.float().abs()
        means = magnitudes.mean(tuple(range(1, magnitudes.ndim)), keepdim=True).clamp_(min=1e-30)
        keep_probabilities = magnitudes.mul_(-self._sample_ratio / means).expm1_().neg_()
        generator = torch.Generator(magnitudes.device).manual_seed(int(self._rng.integers(2**63)))
        mask = (
            torch.empty_like(keep_probabilities)
            .uniform_(generator=generator)
            .lt_(keep_probabilities)
        )
        return mask.div_(keep_probabilities.clamp_(min=1e-4)).to(activations.dtype)
