"""Builds the CPU engines from cached exports, which are validated at each startup."""

import logging

from service.errors import SetupError
from service.inference.engines.engine import Engine
from service.inference.engines.exports import (
    Export,
    convert_to_openvino,
    get_export_path,
    load_export,
    save_export,
)
from service.inference.engines.openvino_engine import OpenVinoEngine
from service.inference.engines.reference_outputs import (
    FLOAT32_TOLERANCE,
    INT8_TOLERANCE,
    run_reference_engine,
)
from service.inference.engines.samples import check_outputs_match, compute_sample_outputs
from service.inference.models.loading import SourceModel
from service.settings import Settings

logger = logging.getLogger(__name__)


def create_float32_engine(source: SourceModel, settings: Settings) -> Engine:
    """Return an OpenVINO engine, or the reference engine if OpenVINO's outputs do not match it.

    A missing, stale or corrupt export is regenerated.
    """
    reference_engine, expected = run_reference_engine(source)
    path = get_export_path(settings.data_dir, source, "exact")

    def compile_and_validate(export: Export) -> Engine:
        engine = OpenVinoEngine(export.model, settings.threads)
        actual = compute_sample_outputs(engine, source.metadata.preprocessing)
        check_outputs_match(actual, expected, FLOAT32_TOLERANCE)
        return engine

    if path.exists():
        try:
            return compile_and_validate(load_export(path))
        except Exception as error:
            logger.warning("Regenerating the invalid export %s: %s", path, error)
    try:
        export = Export(convert_to_openvino(source), expected, expected)
        engine = compile_and_validate(export)
    except Exception as error:
        logger.warning(
            "OpenVINO cannot run the model; falling back to %s: %s", reference_engine.name, error
        )
        return reference_engine
    save_export(export, path)
    return engine


def create_int8_engine(source: SourceModel, settings: Settings) -> Engine:
    """Return an OpenVINO engine for the export that `probewall optimize` saved.

    Raises:
        SetupError: The export is missing, stale or corrupt.
    """
    expected = run_reference_engine(source)[1]
    path = get_export_path(settings.data_dir, source, "fast")
    hint = "Run `probewall optimize DIR`, where DIR contains a few hundred representative images."
    if not path.exists():
        raise SetupError(f"PROBEWALL_PRECISION: {source.metadata.name} has no int8 model. {hint}")
    try:
        export = load_export(path)
        check_outputs_match(export.source_outputs, expected, FLOAT32_TOLERANCE)
        engine = OpenVinoEngine(export.model, settings.threads)
        actual = compute_sample_outputs(engine, source.metadata.preprocessing)
        check_outputs_match(actual, export.outputs, INT8_TOLERANCE)
    except Exception as error:
        raise SetupError(f"Cannot use the int8 model {path}: {error}. {hint}") from error
    return engine
