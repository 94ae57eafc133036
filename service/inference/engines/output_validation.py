"""Validates a model's outputs against its metadata."""

import numpy as np

from defense.features.pixels import Floats
from service.errors import SetupError
from service.inference.models.metadata import ModelMetadata


def validate_outputs(
    metadata: ModelMetadata, outputs: Floats, repeated_outputs: Floats, tolerance: float = 1e-4
) -> None:
    """Verify that the outputs are finite, deterministic, and consistent with `metadata`.

    Args:
        outputs: The raw outputs, with one row per image.
        repeated_outputs: The outputs of a second run on the same images.
        tolerance: The relative and absolute difference allowed between the two runs.

    Raises:
        SetupError: A check fails.
    """
    output_count, label_count = outputs.shape[1], len(metadata.labels)
    is_in_unit_range = outputs.min() >= 0 and outputs.max() <= 1
    has_activation = metadata.activation != "none"
    if output_count != label_count:
        reason = f"it returns {output_count} scores but has {label_count} labels"
    elif not np.isfinite(outputs).all():
        reason = "it returns NaN or infinite scores"
    elif not np.allclose(outputs, repeated_outputs, tolerance, tolerance):
        reason = "its outputs are nondeterministic; export it in eval mode"
    elif has_activation and is_in_unit_range and np.allclose(outputs.sum(1), 1, 1e-3):
        reason = 'it already applies softmax; set activation = "none"'
    elif not has_activation and not is_in_unit_range:
        reason = 'its scores are outside 0..1; set activation = "softmax" or "sigmoid"'
    else:
        return
    raise SetupError(f"Cannot serve {metadata.name}: {reason}.")
