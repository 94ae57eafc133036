"""Adapts a source model to the interface that `defense.hardening` attacks and trains."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.passes import move_to_device_pass

from service.errors import SetupError
from service.inference.models.loading import SourceModel


class DifferentiableModel(nn.Module):
    """Maps Nx3xHxW images in 0..1 to logits. It shares its weights with the source model."""

    mean: Tensor
    std: Tensor

    def __init__(self, source: SourceModel, device: torch.device) -> None:
        """Raise SetupError if `source` is an ONNX model or has a single output."""
        super().__init__()
        network, self._metadata = source.network, source.metadata
        if isinstance(network, Path):
            raise SetupError("An ONNX model has no gradients. Use a .pt2 or .safetensors file.")
        if len(self._metadata.labels) < 2:
            raise SetupError(f"{self._metadata.name} has 1 output; at least 2 are required.")
        self._program, self._supports_batching = None, source.supports_batching
        if isinstance(network, ExportedProgram):
            self._program = move_to_device_pass(network, device)
            network = self._program.module()
        self.network = network
        preprocessing = self._metadata.preprocessing
        self.register_buffer("mean", torch.tensor(preprocessing.mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(preprocessing.std).view(3, 1, 1))
        self.to(device).eval()

    def forward(self, images: Tensor) -> Tensor:
        normalized = (images - self.mean) / self.std
        if self._metadata.layout == "NHWC":
            normalized = normalized.permute(0, 2, 3, 1)
        batches = [normalized] if self._supports_batching else normalized.split(1)
        outputs = torch.cat([self.network(batch).reshape(len(batch), -1) for batch in batches])
        return outputs.clamp(min=1e-30).log() if self._metadata.activation == "none" else outputs

    def train(self, mode: bool = True) -> DifferentiableModel:
        """Set the training mode. An exported program keeps the mode that it was exported in."""
        if not self._program:
            self.network.train(mode)
        return self

    def extract_network(self) -> nn.Module | ExportedProgram:
        """Return the network with its current weights, on the CPU. This invalidates `self`."""
        if not self._program:
            return self.network.cpu()
        self._program.state_dict.update(self.network.state_dict(keep_vars=True))
        return move_to_device_pass(self._program, "cpu")
