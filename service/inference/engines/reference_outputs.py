"""The source model's outputs on the CPU, and the tolerances for an engine's deviation from them."""

from defense.features.pixels import Floats
from service.errors import SetupError
from service.inference.engines.eager import EagerEngine
from service.inference.engines.output_validation import validate_outputs
from service.inference.engines.samples import compute_sample_outputs
from service.inference.models.loading import SourceModel

# Relative errors. Float32 kernels differ by about 1e-6, TF32 by 1e-3, and bfloat16 by 1e-2.
FLOAT32_TOLERANCE = 2e-4
FLOAT16_TOLERANCE = 0.05
INT8_TOLERANCE = 0.2


def run_reference_engine(source: SourceModel) -> tuple[EagerEngine, Floats]:
    """Run `source` on the CPU, and return the engine and its outputs for the sample images.

    Raises:
        SetupError: The forward pass fails, or the outputs are inconsistent with the metadata.
    """
    metadata, preprocessing = source.metadata, source.metadata.preprocessing
    try:
        engine = EagerEngine(source)
        outputs = compute_sample_outputs(engine, preprocessing)
        repeated_outputs = compute_sample_outputs(engine, preprocessing)
    except Exception as error:
        raise SetupError(
            f"{metadata.name} must accept one {preprocessing.height}x{preprocessing.width} float32 "
            f"image in {metadata.layout} layout and return one tensor. Inference failed: {error}"
        ) from error
    validate_outputs(metadata, outputs, repeated_outputs)
    return engine, outputs
