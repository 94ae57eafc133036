"""Runs the source model without conversion: with torch, or with ONNX Runtime for an ONNX file."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.passes import move_to_device_pass

from defense.features.pixels import Floats, Pixels, to_levels
from service.inference.models.loading import SourceModel

_CPU = torch.device("cpu")


class EagerEngine:
    extra_thread_count = 0

    def __init__(
        self,
        source: SourceModel,
        device: torch.device = _CPU,
        use_float16: bool = False,
        context_factory: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """Move the weights of `source` to `device`.

        Args:
            use_float16: Run under float16 autocast.
            context_factory: Creates a context manager that wraps each forward pass.
        """
        self._context_factory = context_factory
        self._device, self._use_float16 = device, use_float16
        self._layout = source.metadata.layout
        self._mean = torch.tensor(source.metadata.preprocessing.mean, device=device) * 255
        self._std = torch.tensor(source.metadata.preprocessing.std, device=device) * 255
        self.name = f"torch on {device}"
        self.supports_batching = source.supports_batching
        self._network: torch.nn.Module
        network = source.network
        if isinstance(network, Path):
            self.name, self._network = "ONNX Runtime", _OnnxModule(network).eval()
        elif isinstance(network, ExportedProgram):
            self._network = move_to_device_pass(network, device).module()
        else:
            self._network = network.to(device)
        self._stream = None
        if device.type == "cuda":  # On the default stream, a batch would block detector kernels.
            torch.cuda.synchronize(device)
            self._stream = torch.cuda.Stream(device)
        # cuDNN would otherwise round convolutions to TF32, and `exact` means float32.
        torch.backends.cudnn.allow_tf32 = False

    def compute_outputs(self, image: Pixels, in_flight_count: int = 1) -> Floats:
        return self.compute_batch_outputs([image])[0]

    def compute_batch_outputs(self, images: Sequence[Pixels]) -> list[Floats]:
        """Return the raw outputs of each image, from one forward pass."""
        stream = nullcontext() if self._stream is None else torch.cuda.stream(self._stream)
        with torch.inference_mode(), stream:
            return self._run_network(images)

    def _run_network(self, images: Sequence[Pixels]) -> list[Floats]:
        levels = [image if image.dtype == np.uint8 else to_levels(image) for image in images]
        normalized = (torch.from_numpy(np.stack(levels)).to(self._device) - self._mean) / self._std
        if self._layout == "NCHW":
            normalized = normalized.permute(0, 3, 1, 2)
        with (
            torch.autocast(self._device.type, torch.float16, self._use_float16),
            self._context_factory(),
        ):
            outputs = self._network(normalized)
        return list(outputs.reshape(len(images), -1).float().cpu().numpy())


class _OnnxModule(torch.nn.Module):
    def __init__(self, path: Path) -> None:
        import onnxruntime

        super().__init__()
        self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        inputs = {self._session.get_inputs()[0].name: batch.contiguous().numpy()}
        return torch.from_numpy(self._session.run(None, inputs)[0])
