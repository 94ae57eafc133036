"""An in-process timm model: the target of a white-box attack, or a surrogate."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import timm
import torch

from attack_client.errors import AttackError
from attack_client.mapping import FOCAL_GAMMA, LabelArray, LabelMapping
from attack_client.oracle import DecoyQueries
from attack_client.program import FloatArray
from attack_client.report import QueryCounts

_BATCH_SIZE = 8


def _select_device() -> torch.device:
    """Return the GPU if this torch build can run a kernel on it, and otherwise the CPU."""
    try:
        torch.ones(1, device="cuda").add_(1).item()
    except AssertionError, RuntimeError:
        return torch.device("cpu")
    return torch.device("cuda")


@contextmanager
def use_one_thread() -> Iterator[None]:
    """Limit torch to one thread. Idle workers busy-wait, which would slow a local server."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


class LocalModel:
    """A pretrained timm model. Queries are NxHxWx3 in -1..1, and are resized to `input_size`.

    Args:
        top_k: The number of scores that a readout may use. None allows all.

    Raises:
        AttackError: The model `name` is unknown, or cannot be downloaded or loaded.
    """

    def __init__(self, name: str, top_k: int | None = None) -> None:
        try:
            if not (config := timm.get_pretrained_cfg(name)):
                raise RuntimeError("timm has no pretrained model of that name")
            network = timm.create_model(name, pretrained=True)
        except Exception as error:  # Download and load errors share no base class.
            raise AttackError(
                f"Cannot load the timm model {name}. {type(error).__name__}: {error}"
            ) from error
        self._device = _select_device()
        self._network: Any = network.eval().requires_grad_(False).to(self._device)
        self._mean = torch.tensor(config.mean, device=self._device)[:, None, None]
        self._std = torch.tensor(config.std, device=self._device)[:, None, None]
        self._has_fixed_input_size = config.fixed_input_size
        self.name = name
        self.input_size = config.input_size[1:]
        self.label_count = config.num_classes
        self.top_k = min(top_k or self.label_count, self.label_count)
        self.counts = QueryCounts()
        self.max_queries = sys.maxsize

    @torch.inference_mode()
    def score_images(self, images: FloatArray, decoys: DecoyQueries | None = None) -> FloatArray:
        """Return NxL softmax scores. `decoys` is ignored, because there is no detector."""
        batches = torch.from_numpy(images).permute(0, 3, 1, 2).split(_BATCH_SIZE)
        return torch.cat([self.compute_log_scores(batch).exp() for batch in batches]).numpy()

    def compute_gradients(
        self,
        images: FloatArray,
        true_labels: LabelArray,
        mapping: LabelMapping,
        use_focal_loss: bool,
    ) -> tuple[FloatArray, FloatArray]:
        """Return the gradient of each image's loss with respect to its pixels, and its scores."""
        gradients, scores = [], []
        batches = (torch.from_numpy(array).split(_BATCH_SIZE) for array in (images, true_labels))
        for batch, labels in zip(*batches, strict=True):
            batch = batch.detach().requires_grad_()
            log_scores = self.compute_log_scores(batch.permute(0, 3, 1, 2))
            class_logits = (
                log_scores[:, torch.from_numpy(mapping.source_labels)].exp().mean(2).log()
            )
            if not use_focal_loss:
                class_logits = (mapping.inverse_temperature * class_logits).log_softmax(1)
            true_logits = class_logits[torch.arange(len(batch)), labels]
            focal_weights = (1 - true_logits.exp()) ** FOCAL_GAMMA if use_focal_loss else 1
            losses = -focal_weights * true_logits
            gradients.append(torch.autograd.grad(losses.sum(), batch)[0])
            scores.append(log_scores.detach().exp())
        return torch.cat(gradients).numpy(), torch.cat(scores).numpy()

    def compute_log_scores(self, images: torch.Tensor) -> torch.Tensor:
        """Map Nx3xHxW `images` in -1..1 to NxL log probabilities, on the CPU."""
        logits: torch.Tensor = self._network(self._preprocess(images, resize=True))
        return logits.log_softmax(1).cpu()

    def compute_features(self, images: torch.Tensor) -> torch.Tensor:
        """Map Nx3xHxW `images` in -1..1 to the inputs of the final layer, on the CPU.

        Images are resized only if the network has a fixed input size.
        """
        feature_map = self._network.forward_features(
            self._preprocess(images, resize=self._has_fixed_input_size)
        )
        features: torch.Tensor = self._network.forward_head(feature_map, pre_logits=True)
        return features.cpu()

    def _preprocess(self, images: torch.Tensor, resize: bool) -> torch.Tensor:
        batch = ((images.to(self._device) + 1) / 2 - self._mean) / self._std
        if resize and batch.shape[2:] != self.input_size:
            batch = torch.nn.functional.interpolate(batch, self.input_size, mode="bilinear")
        return batch.contiguous(memory_format=torch.channels_last)
