"""Builds the int8 export of a model, and measures its top-1 agreement with float32."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from defense.features.pixels import Pixels
from service.errors import SetupError
from service.images.directories import read_images
from service.images.preprocessing import Preprocessing
from service.inference.engines.cpu import create_float32_engine
from service.inference.engines.engine import Engine
from service.inference.engines.exports import Export, get_export_path, load_export, save_export
from service.inference.engines.openvino_engine import OpenVinoEngine
from service.inference.engines.quantization import quantize_model
from service.inference.engines.samples import compute_sample_outputs
from service.inference.models.loading import load_model
from service.inference.models.metadata import Activation
from service.observability.progress import track_progress
from service.settings import Settings

_MIN_IMAGES = 4
_MAX_CALIBRATION_IMAGES = 100
_MAX_TEST_IMAGES = 1000


@dataclass(frozen=True)
class OptimizationResult:
    export_path: Path
    calibration_count: int
    test_count: int
    match_count: int
    """The number of test images for which int8 and float32 predict the same label."""

    @property
    def agreement(self) -> float:
        return self.match_count / self.test_count


def build_int8_export(directory: Path, settings: Settings) -> OptimizationResult:
    """Quantize `settings.model` on some of the images in `directory`, and test it on the others.

    Raises:
        SetupError: `directory` has too few distinct images, or OpenVINO cannot run the model.
    """
    source = load_model(settings.model)
    metadata = source.metadata
    images = _read_distinct_images(directory, metadata.preprocessing, settings.max_megapixels * 1e6)
    float32_engine = create_float32_engine(source, settings)
    if not isinstance(float32_engine, OpenVinoEngine):
        raise SetupError(f"Cannot quantize {metadata.name}, because OpenVINO cannot run it.")

    calibration_count = min(_MAX_CALIBRATION_IMAGES, len(images) // 2)
    calibration_images, test_images = images[:calibration_count], images[calibration_count:]
    float32_export = load_export(get_export_path(settings.data_dir, source, "exact"))
    int8_model = quantize_model(float32_export.model, calibration_images, settings.threads)
    int8_engine = OpenVinoEngine(int8_model, settings.threads)
    match_count = sum(
        _predict_label(float32_engine, image, metadata.activation)
        == _predict_label(int8_engine, image, metadata.activation)
        for image in track_progress(test_images, "Comparing")
    )

    export_path = get_export_path(settings.data_dir, source, "fast")
    int8_outputs = compute_sample_outputs(int8_engine, metadata.preprocessing)
    save_export(Export(int8_model, float32_export.source_outputs, int8_outputs), export_path)
    return OptimizationResult(export_path, calibration_count, len(test_images), match_count)


def _read_distinct_images(
    directory: Path, preprocessing: Preprocessing, max_pixels: float
) -> list[Pixels]:
    """Deduplicate, since a calibration image in the test set would inflate the agreement."""
    images = read_images(directory, preprocessing, max_pixels, np.random.default_rng(0))
    sample = islice(images, _MAX_CALIBRATION_IMAGES + _MAX_TEST_IMAGES)
    distinct = {image.tobytes(): image for _, image in sample}
    if len(distinct) < _MIN_IMAGES:
        raise SetupError(
            f"{directory} has {len(distinct)} distinct images; at least {_MIN_IMAGES} are required."
        )
    return list(distinct.values())


def _predict_label(engine: Engine, image: Pixels, activation: Activation) -> int:
    outputs = engine.compute_outputs(image)
    if len(outputs) > 1:
        return int(outputs.argmax())
    return int(outputs[0] > (0.5 if activation == "none" else 0))
