"""Converts a source model for OpenVINO, and caches the result in the data directory."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openvino as ov
import torch
from openvino.preprocess import PrePostProcessor

from defense.features.pixels import Floats
from service.inference.models.loading import SourceModel

FORMAT_VERSION = 1

# Conversion imports this module, which logs a warning on every machine that has no GPU.
logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Export:
    model: ov.Model
    """Its input is one image, as 1xHxWx3 float32 in 0..255."""
    source_outputs: Floats
    """The source model's outputs for the sample images, at export time."""
    outputs: Floats
    """The outputs of `model` for the sample images, at export time."""


def get_export_path(data_directory: Path, source: SourceModel, precision: str) -> Path:
    """Return the cache file for `source` at `precision`, which is "exact" or "fast"."""
    return data_directory / "models" / f"{source.digest}-{precision}.npz"


def convert_to_openvino(source: SourceModel) -> ov.Model:
    """Return a model for batch size 1, with layout conversion and normalization embedded."""
    preprocessing, layout = source.metadata.preprocessing, source.metadata.layout
    axis_sizes = {"N": 1, "C": 3, "H": preprocessing.height, "W": preprocessing.width}
    shape = [axis_sizes[axis] for axis in layout]
    if isinstance(source.network, Path):
        model = ov.Core().read_model(source.network)
    elif isinstance(source.network, torch.nn.Module):
        model = _convert_program(torch.export.export(source.network, (torch.zeros(shape),)))
    else:
        model = _convert_program(source.network)
    model.reshape(shape)

    processor = PrePostProcessor(model)
    processor.input().tensor().set_layout(ov.Layout("NHWC")).set_element_type(ov.Type.f32)
    processor.input().model().set_layout(ov.Layout(layout))
    mean = [255 * value for value in preprocessing.mean]
    std = [255 * value for value in preprocessing.std]
    processor.input().preprocess().mean(mean).scale(std)
    return processor.build()


def _convert_program(program: torch.export.ExportedProgram) -> ov.Model:
    log_level = logging.getLogger().level
    try:
        return ov.convert_model(program)
    finally:  # A failed conversion does not restore the root log level, which hides all warnings.
        logging.getLogger().setLevel(log_level)


def save_export(export: Export, path: Path) -> None:
    """Atomically write `export` as one .npz archive, whose entries have checksums."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        graph_path, weights_path, archive_path = (
            Path(directory, f"model.{suffix}") for suffix in ("xml", "bin", "npz")
        )
        ov.save_model(export.model, graph_path, compress_to_fp16=False)
        np.savez(
            archive_path,
            format=FORMAT_VERSION,
            graph=np.fromfile(graph_path, np.uint8),
            weights=np.fromfile(weights_path, np.uint8),
            source_outputs=export.source_outputs,
            outputs=export.outputs,
        )
        archive_path.replace(path)


def load_export(path: Path) -> Export:
    """Read a file that `save_export` wrote. Raise ValueError if its format version differs."""
    with path.open("rb") as file, np.load(file) as archive:
        if archive["format"] != FORMAT_VERSION:
            raise ValueError(
                f"format version {archive['format']} is from a newer probewall; "
                f"expected {FORMAT_VERSION}"
            )
        model = ov.Core().read_model(archive["graph"].tobytes(), ov.Tensor(archive["weights"]))
        return Export(model, archive["source_outputs"], archive["outputs"])
