"""Writes a model and its manifest in the format that `probewall serve` loads."""

import tempfile
from pathlib import Path

import tomli_w
import torch
from safetensors.torch import save_file
from torch.export import ExportedProgram
from torch.nn import Module

from service.errors import SetupError
from service.inference.models.metadata import ModelMetadata


def prepare_output_path(path: Path, expected_suffix: str) -> None:
    """Create the parent directory and verify that it is writable. Call this before training.

    Raises:
        SetupError: `path` has another suffix, or the model or its manifest already exists.
        OSError: The directory is not writable.
    """
    if path.suffix != expected_suffix:
        raise SetupError(f"--out ({path}) must end in {expected_suffix} for this model.")
    for file in (path, path.with_suffix(".toml")):
        if file.exists():
            raise SetupError(f"{file} already exists. Remove it, or choose another --out.")
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


def save_model(
    path: Path,
    network: Module | ExportedProgram,
    metadata: ModelMetadata,
    architecture: str | None = None,
) -> None:
    """Write `network` to `path`, and its manifest to a .toml file with the same stem.

    Args:
        architecture: The timm name of a module. With it, only the weights are saved, as
            safetensors. Without it, the module is saved as an exported program.
    """
    preprocessing = metadata.preprocessing
    manifest = {
        "labels": [label.encode(errors="replace").decode() for label in metadata.labels],
        "size": (preprocessing.height, preprocessing.width),
        "resize": preprocessing.resize[0],
        "mean": preprocessing.mean,
        "std": preprocessing.std,
        "crop_mode": preprocessing.crop_mode,
        "interpolation": preprocessing.interpolation,
        "activation": metadata.activation,
        "layout": metadata.layout,
    }
    if isinstance(network, ExportedProgram):
        torch.export.save(network, path)
    elif architecture:
        manifest["architecture"] = architecture
        weights = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
        save_file(weights, path)
    else:
        axis_sizes = {"N": 2, "C": 3, "H": preprocessing.height, "W": preprocessing.width}
        example = torch.zeros([axis_sizes[axis] for axis in metadata.layout])
        shapes = ({0: torch.export.Dim.DYNAMIC},)
        torch.export.save(torch.export.export(network, (example,), dynamic_shapes=shapes), path)
    path.with_suffix(".toml").write_text(tomli_w.dumps(manifest), "utf-8")
