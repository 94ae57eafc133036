"""The similarity encoder of the paper's Table 1."""

import hashlib
from functools import cached_property
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from defense.features.pixels import Floats
from defense.runtime.batching import DynamicBatcher
from defense.runtime.devices import resolve_device

MIN_INPUT_SIZE = 16
_FORMAT = "probewall-siamese-1"


class SiameseEncoder(nn.Module):
    """Maps an image, resized to `input_size`, to a 256-dimensional embedding.

    Raises:
        ValueError: `input_size` is below `MIN_INPUT_SIZE`.
    """

    dimensions = 256

    def __init__(self, input_size: int) -> None:
        super().__init__()
        if input_size < MIN_INPUT_SIZE:
            raise ValueError(f"`input_size` must be at least {MIN_INPUT_SIZE}, got {input_size}")
        self.input_size = input_size
        feature_map_side = ((input_size - 4) // 2 - 4) // 2
        self.layers = nn.Sequential(
            *_build_conv_block(3, 32),
            *_build_conv_block(32, 64),
            nn.Flatten(),
            nn.Linear(64 * feature_map_side * feature_map_side, 512),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(512, self.dimensions),
        )
        # Glorot initialization, as in TensorFlow. With torch's default, biases dominate the output.
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
        self.eval()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def digest(self) -> str:
        """The hash of the weights, which ties a calibrated rho to its encoder."""
        return hashlib.sha256(safetensors.torch.save(self.state_dict())).hexdigest()

    def forward(self, images: Tensor) -> Tensor:
        """Embed Nx3xSxS images in -1..1, as returned by `preprocess`."""
        embeddings: Tensor = self.layers(images)
        return embeddings

    def preprocess(self, levels: Floats) -> Tensor:
        """Convert HxWx3 `levels` in 0..255 to the network's 3xSxS input."""
        image = torch.from_numpy(levels).to(self.device).permute(2, 0, 1)
        return nn.functional.adaptive_avg_pool2d(image, self.input_size) / 127.5 - 1

    def embed(self, levels: Floats) -> Floats:
        """Embed one HxWx3 image in 0..255. On a GPU, concurrent calls are batched."""
        return (
            self._embed_batch([levels])[0] if self.device.type == "cpu" else self._batcher(levels)
        )

    @cached_property
    def _batcher(self) -> DynamicBatcher[Floats, Floats]:
        return DynamicBatcher(self._embed_batch)

    @torch.inference_mode()
    def _embed_batch(self, images: list[Floats]) -> list[Floats]:
        return list(self.forward(torch.stack([*map(self.preprocess, images)])).cpu().numpy())

    def save(self, path: Path) -> None:
        """Atomically write the weights to `path` in safetensors format."""
        metadata = {"format": _FORMAT, "input_size": str(self.input_size)}
        temporary_path = path.with_name(path.name + ".partial")
        temporary_path.write_bytes(safetensors.torch.save(self.state_dict(), metadata))
        temporary_path.replace(path)

    @classmethod
    def load(cls, path: Path, device: str | torch.device = "auto") -> SiameseEncoder:
        """Load an encoder written by `save` onto `device`.

        Raises:
            ValueError: `path` is not a saved encoder, or `device` is unavailable.
        """
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is not a safetensors file: {error}") from error
        if metadata.get("format") != _FORMAT:
            raise ValueError(f"{path} does not contain a probewall similarity encoder")
        encoder = cls(int(metadata["input_size"]))
        encoder.load_state_dict(safetensors.torch.load_file(path))
        return encoder.to(resolve_device(device))


def _build_conv_block(in_channels: int, out_channels: int) -> list[nn.Module]:
    return [
        nn.Conv2d(in_channels, out_channels, 3),
        nn.ReLU(),
        nn.Conv2d(out_channels, out_channels, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Dropout(0.25),
    ]
