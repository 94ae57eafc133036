"""Writes an attack's output directory, and loads the program from it."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from attack_client.errors import AttackError
from attack_client.mapping import LabelMapping
from attack_client.program import Frame, FrameProgram, Program, to_uint8
from attack_client.readout import Readout
from attack_client.report import Report
from attack_client.reprogrammed_model import ReprogrammedModel
from attack_client.text_files import read_text

_READOUT_FILE, _TRANSFORM_FILE = "readout.npz", "transform.npz"


def write_results(directory: Path, report: Report, result: ReprogrammedModel) -> None:
    """Write report.json, program.npy and program.png, and any readout and transforms.

    program.npy and program.png show the first program.
    """
    program, decoder = result.programs[0], result.decoder
    (directory / "report.json").write_text(json.dumps(report.to_json_object(), indent=2) + "\n")
    np.save(directory / "program.npy", program.pixels)
    Image.fromarray(to_uint8(program.pixels)).save(directory / "program.png")
    for name in (_READOUT_FILE, _TRANSFORM_FILE):  # An earlier run's files would be loaded.
        (directory / name).unlink(missing_ok=True)
    if isinstance(decoder, Readout):
        np.savez(directory / _READOUT_FILE, **decoder.to_arrays())
    arrays = [each.to_arrays() for each in result.programs]
    if stacked := {name: np.stack([each[name] for each in arrays]) for name in arrays[0]}:
        np.savez(directory / _TRANSFORM_FILE, allow_pickle=False, **stacked)


def load_result(directory: Path) -> ReprogrammedModel:
    """Load what `write_results` saved in `directory`.

    Raises:
        AttackError: A file is missing or invalid, or the run ended before fitting a decoder.
    """
    try:
        report = json.loads(read_text(directory / "report.json"))
        decoder: LabelMapping | Readout = LabelMapping(np.array(report["mapping"]))
        if not report["mapping"]:
            raise ValueError("the run ended before it fitted a label mapping")
        if (directory / _READOUT_FILE).exists():
            decoder = Readout.from_arrays(_load_arrays(directory / _READOUT_FILE))
        programs = _load_programs(directory, report["image_size"])
        return ReprogrammedModel(programs, decoder, report["classes"])
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise AttackError(f"Cannot load a program from {directory}: {error}") from error


def _load_programs(directory: Path, image_size: int) -> list[Program]:
    if (directory / _TRANSFORM_FILE).exists():
        from attack_client.transform import TransformProgram  # Deferred, because it imports torch.

        arrays = _load_arrays(directory / _TRANSFORM_FILE)
        return [
            TransformProgram.from_arrays(dict(zip(arrays, values, strict=True)))
            for values in zip(*arrays.values(), strict=True)
        ]
    height, width, _ = (pixels := np.load(directory / "program.npy")).shape
    return [FrameProgram(Frame((height, width), image_size), pixels)]


def _load_arrays(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)
