"""Saves and loads checkpoints. A checkpoint contains no API keys and no pickled objects.

The string keys in this module are the file format. They are independent of the field names, and
must not change while `_FORMAT_VERSION` stays the same.
"""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import xxhash

from attack_client.attack_config import AttackConfig, Method
from attack_client.errors import AttackError
from attack_client.mapping import LabelMapping
from attack_client.report import Report
from attack_client.tasks import Task
from attack_client.trainer import TrainingState

if TYPE_CHECKING:
    from attack_client.search import SearchState

type State = TrainingState | SearchState
type Values = dict[str, Any]

_FILE_NAME = "checkpoint.npz"
_FORMAT_VERSION = 1


def save_checkpoint(
    directory: Path, config: AttackConfig, task: Task, state: State, report: Report
) -> None:
    """Atomically replace the checkpoint in `directory`."""
    values, arrays = (
        _encode_training_state(state)
        if isinstance(state, TrainingState)
        else _encode_search_state(state)
    )
    metadata = _build_fingerprint(config, task) | {"report": msgspec.to_builtins(report)} | values
    with (temporary_path := directory / f"{_FILE_NAME}.partial").open("wb") as file:
        np.savez(file, about=json.dumps(metadata), **arrays)
    temporary_path.replace(directory / _FILE_NAME)


def load_checkpoint(directory: Path, config: AttackConfig, task: Task) -> tuple[State, Report]:
    """Load the checkpoint in `directory`.

    Raises:
        AttackError: The file is missing or corrupt, or was saved with another `config` or `task`.
    """
    path = directory / _FILE_NAME
    with _open_checkpoint(path) as (metadata, arrays):
        is_search = metadata["method"] == Method.SEARCH
        state = (_decode_search_state if is_search else _decode_training_state)(metadata, arrays)
        report = msgspec.convert(metadata["report"], Report)
    mismatches = [
        f"{key} (saved {metadata.get(key)}, requested {value})"
        for key, value in _build_fingerprint(config, task).items()
        if metadata.get(key) != value
    ]
    if mismatches:
        raise AttackError(f"{path} was saved with a different {', '.join(mismatches)}.")
    return state, report


def read_checkpoint_method(directory: Path) -> Method:
    """Return the method of the checkpoint in `directory`.

    Raises:
        AttackError: The file is missing or corrupt.
    """
    with _open_checkpoint(directory / _FILE_NAME) as (metadata, _):
        return Method(metadata["method"])


@contextmanager
def _open_checkpoint(path: Path) -> Iterator[tuple[Values, Values]]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            yield json.loads(str(arrays["about"])), arrays
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise AttackError(f"Cannot resume from {path}: {error}") from error


def _encode_training_state(state: TrainingState) -> tuple[Values, Values]:
    """Return the JSON values and the arrays."""
    values = {
        "steps": state.step_count,
        "epoch_losses": state.epoch_losses,
        "sharpness": state.mapping.inverse_temperature,
    }
    arrays = {
        "sources": state.mapping.source_labels,
        "weights": state.weights,
        "scores": state.recent_scores,
        "truth": state.recent_labels,
        "momentum": state.first_moment,
        "power": state.second_moment,
    }
    if state.best_weights is not None:
        arrays["best"] = state.best_weights
    return values, arrays


def _decode_training_state(values: Values, arrays: Values) -> State:
    return TrainingState(
        weights=arrays["weights"],
        mapping=LabelMapping(arrays["sources"], values["sharpness"]),
        recent_scores=arrays["scores"],
        recent_labels=arrays["truth"],
        step_count=values["steps"],
        first_moment=arrays["momentum"],
        second_moment=arrays["power"],
        best_weights=arrays.get("best"),
        epoch_losses=tuple(values["epoch_losses"]),
    )


def _encode_search_state(state: SearchState) -> tuple[Values, Values]:
    """Return the JSON values and the arrays."""
    values = {
        "image_count": state.image_count,
        "selected_count": len(state.selected),
        "screening_fitnesses": state.screening_fitnesses,
    }
    arrays = state.initial_program.to_arrays() | {"baseline_scores": state.baseline_scores}
    for index, candidate in enumerate(state.selected):
        arrays |= {f"parameters_{index}": candidate.parameters, f"scores_{index}": candidate.scores}
    return values, arrays


def _decode_search_state(values: Values, arrays: Values) -> State:
    # Deferred, because these modules import torch.
    from attack_client.search import Candidate, SearchState
    from attack_client.transform import TransformProgram

    return SearchState(
        initial_program=TransformProgram.from_arrays(arrays),
        image_count=values["image_count"],
        baseline_scores=arrays["baseline_scores"],
        selected=tuple(
            Candidate(arrays[f"parameters_{index}"], arrays[f"scores_{index}"])
            for index in range(values["selected_count"])
        ),
        screening_fitnesses=tuple(values["screening_fitnesses"]),
    )


def _build_fingerprint(config: AttackConfig, task: Task) -> dict[str, Any]:
    """Return the values that must match on resume: all except the budgets and the epoch count."""
    return {
        "method": config.method,
        "wire": config.query_format,
        "scores": config.top_k,
        "image_size": config.image_size,
        "grid": config.grid_size,
        "mapping": config.mapping_strategy,
        "labels_per_class": config.labels_per_class,
        "remap_every": config.remap_interval,
        "q": config.direction_count,
        "probe_levels": config.probe_rms,
        "probe_region": config.probe_region,
        "epochs": None,
        "batch_size": config.batch_size,
        "step_size": config.step_size,
        "surrogate": config.surrogate_name,
        "surrogate_steps": config.surrogate_steps,
        "guidance": config.guidance,
        "turn": config.rotation_interval,
        "cover": config.decoys_per_probe,
        "new_images": config.pair_distinct_images,
        "shift": config.max_shift,
        "brightness": config.max_brightness_change,
        "noise": config.noise_rms,
        "bits": config.bit_depth,
        "search": config.search_noise,
        "train_size": config.train_size,
        "test_size": config.test_size,
        "tests": config.evaluation_count,
        "seed": config.seed,
        "format": _FORMAT_VERSION,
        "task": xxhash.xxh3_64_hexdigest(task.train.images.data),
    } | ({"programs": config.program_count} if config.method is Method.SEARCH else {})
