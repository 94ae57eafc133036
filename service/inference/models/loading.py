"""Loads the source model, from which engines are built and against which they are validated."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import timm
import torch
import xxhash
from safetensors.torch import load_file
from torch.export import ExportedProgram

from service.errors import SetupError
from service.images.preprocessing import Preprocessing
from service.inference.models.hub import get_timm_metadata, load_timm_model
from service.inference.models.manifest import read_manifest
from service.inference.models.metadata import ModelMetadata

_MODEL_SUFFIXES = (".onnx", ".pt2", ".safetensors", ".toml")
_READ_CHUNK_BYTES = 1 << 24
_MIN_BATCH_SIZE_LIMIT = 2048
"""A dynamic batch axis with a smaller upper bound is treated as static."""


@dataclass(frozen=True)
class SourceModel:
    """A model as it was saved, before conversion or quantization."""

    metadata: ModelMetadata
    network: torch.nn.Module | ExportedProgram | Path
    """A path is an ONNX file."""

    @property
    def supports_batching(self) -> bool:
        """False for an exported program whose batch axis is static or has a small upper bound."""
        if not isinstance(program := self.network, ExportedProgram):
            return True
        input_name = program.graph_signature.user_inputs[0]
        input_node = next(node for node in program.graph.nodes if node.name == input_name)
        batch_size = input_node.meta["val"].shape[0]
        if not isinstance(batch_size, torch.SymInt):
            return False
        return bool(program.range_constraints[batch_size.node.expr].upper >= _MIN_BATCH_SIZE_LIMIT)

    @cached_property
    def digest(self) -> str:
        """A hash of the weights and of the preprocessing parameters that an export embeds."""
        preprocessing = self.metadata.preprocessing
        embedded_parameters = (
            preprocessing.height,
            preprocessing.width,
            preprocessing.mean,
            preprocessing.std,
            self.metadata.layout,
        )
        digest = xxhash.xxh3_128(repr(embedded_parameters).encode())
        if isinstance(self.network, Path):
            # ONNX stores large weights in sibling files: model.onnx.data or model.onnx_data.
            siblings = (path for path in self.network.parent.iterdir() if path.is_file())
            for path in sorted(p for p in siblings if p.name.startswith(self.network.name)):
                with path.open("rb") as file:
                    while chunk := file.read(_READ_CHUNK_BYTES):
                        digest.update(chunk)
            return digest.hexdigest()
        if isinstance(self.network, ExportedProgram):
            digest.update(str([node.target for node in self.network.graph.nodes]).encode())
            weights = self.network.state_dict
        else:
            weights = self.network.state_dict()
        for tensor in weights.values():
            digest.update(tensor.detach().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()


def load_metadata(model: str, for_inference: bool = True) -> ModelMetadata:
    """Return the metadata of a model without loading its weights.

    Args:
        model: A timm name, or the path of a model file or a manifest.
        for_inference: If false, a manifest may omit the keys that only inference uses.

    Raises:
        SetupError: The model is unknown, or its manifest is invalid.
    """
    path = _resolve_model_path(model)
    return read_manifest(path, for_inference)[0] if path else get_timm_metadata(model)


def load_preprocessing(model: str) -> Preprocessing:
    """Return the resize and crop parameters of `model`, a timm name or a path."""
    return load_metadata(model, for_inference=False).preprocessing


def load_model(model: str) -> SourceModel:
    """Load the metadata and the weights of `model`, a timm name or the path of a model file.

    Raises:
        SetupError: The model is unknown or corrupt, or its manifest is invalid.
    """
    if not (path := _resolve_model_path(model)):
        return SourceModel(*load_timm_model(model))
    if path.suffix.lower() == ".toml":
        raise SetupError(
            f"PROBEWALL_MODEL: {path} is a manifest and has no weights. Specify the model file, "
            "or set PROBEWALL_UPSTREAM_URL or PROBEWALL_CHECK_ONLY."
        )
    metadata, architecture = read_manifest(path)
    try:
        match path.suffix.lower():
            case ".onnx":
                return SourceModel(metadata, path)
            case ".pt2":
                with path.open("rb") as file:
                    return SourceModel(metadata, torch.export.load(file))
        return SourceModel(metadata, _load_checkpoint(path, architecture, len(metadata.labels)))
    except Exception as error:  # Each loader raises different types on a corrupt file.
        raise SetupError(f"Cannot load {path}: {error}") from error


def _resolve_model_path(model: str) -> Path | None:
    """Return the path of an existing local model, or None if `model` is a timm name."""
    path = Path(os.path.expanduser(model))  # noqa: PTH111 (Path.expanduser raises on ~unknown)
    if path.suffix.lower() not in _MODEL_SUFFIXES:
        return None
    if not path.is_file():
        raise SetupError(f"PROBEWALL_MODEL: file {path} not found.")
    return path


def _load_checkpoint(path: Path, architecture: str | None, class_count: int) -> torch.nn.Module:
    if not architecture:
        raise ValueError("the manifest must set `architecture` to a timm name, such as resnet18")
    network = timm.create_model(architecture, num_classes=class_count)
    network.load_state_dict(timm.models.clean_state_dict(load_file(path)))
    return network.eval()
