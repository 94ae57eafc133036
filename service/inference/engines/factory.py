"""Builds the engine for a device and a precision, and validates its outputs."""

from pathlib import Path
from typing import TYPE_CHECKING

import torch

from service.errors import SetupError
from service.inference.engines.batching import BatchingEngine
from service.inference.engines.eager import EagerEngine
from service.inference.engines.engine import Engine
from service.inference.engines.reference_outputs import (
    FLOAT16_TOLERANCE,
    FLOAT32_TOLERANCE,
    run_reference_engine,
)
from service.inference.engines.samples import check_outputs_match, compute_sample_outputs
from service.inference.models.loading import SourceModel, load_model
from service.settings import Settings

if TYPE_CHECKING:
    from defense.hardening.layers import DefenseLayers


def create_engine(source: SourceModel, settings: Settings, device: torch.device) -> Engine:
    """Return the engine for `device` and `settings.precision`.

    Raises:
        SetupError: The model does not run on `device`, or its outputs are invalid.
    """
    if device.type == "cuda" and not isinstance(source.network, Path):
        return _create_gpu_engine(source, device, use_float16=settings.precision == "fast")
    if settings.device.startswith("cuda"):
        raise SetupError(
            "An ONNX model runs on the CPU only. For a GPU, use a .pt2 or .safetensors file."
        )
    from service.inference.engines import cpu  # A server on a GPU never imports OpenVINO.

    if settings.precision == "fast":
        return cpu.create_int8_engine(source, settings)
    return cpu.create_float32_engine(source, settings)


def create_pruning_engine(
    layers: DefenseLayers, settings: Settings, device: torch.device
) -> Engine:
    """Return a torch engine, since stochastic activation pruning runs inside the network.

    Raises:
        SetupError: The settings or the model do not support pruning.
    """
    if settings.upstream_url or settings.precision != "exact":
        raise SetupError(
            "PROBEWALL_LAYERS: pruning requires exact precision and no PROBEWALL_UPSTREAM_URL."
        )
    source = load_model(settings.model)
    reference_engine = run_reference_engine(source)[0]
    with layers.create_pruning_context() as pruning:
        compute_sample_outputs(reference_engine, source.metadata.preprocessing)
    if not pruning.pruned_map_count:
        raise SetupError(
            f"PROBEWALL_LAYERS: pruning found no activation function in {source.metadata.name}. "
            "ONNX models are not supported."
        )
    engine = EagerEngine(source, device, context_factory=layers.create_pruning_context)
    return BatchingEngine(engine) if device.type == "cuda" else engine


def _create_gpu_engine(source: SourceModel, device: torch.device, use_float16: bool) -> Engine:
    expected = run_reference_engine(source)[1]
    engine = BatchingEngine(EagerEngine(source, device, use_float16))
    tolerance = FLOAT16_TOLERANCE if use_float16 else FLOAT32_TOLERANCE
    try:
        actual = compute_sample_outputs(engine, source.metadata.preprocessing)
        check_outputs_match(actual, expected, tolerance)
    except (RuntimeError, ValueError) as error:
        raise SetupError(
            f"{source.metadata.name} failed validation on {device}: {error}."
        ) from error
    return engine
