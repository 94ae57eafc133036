"""Compares engines by their outputs for two sample images."""

from importlib.resources import files

import numpy as np

from defense.features.pixels import Floats
from service.images.files import decode_file
from service.images.preprocessing import Preprocessing
from service.inference.engines.engine import Engine

_IN_FLIGHT_COUNTS = {"chelsea.png": 1, "rocket.jpg": 1 << 20}
"""By sample image. They validate and warm up both the latency and the throughput code path."""


def compute_sample_outputs(engine: Engine, preprocessing: Preprocessing) -> Floats:
    """Return the raw outputs of `engine`, with one row per sample image."""
    outputs = []
    for name, in_flight_count in _IN_FLIGHT_COUNTS.items():
        data = files("skimage.data").joinpath(name).read_bytes()
        image = decode_file(data, preprocessing, np.inf)
        outputs.append(engine.compute_outputs(image, in_flight_count))
    return np.stack(outputs)


def check_outputs_match(actual: Floats, expected: Floats, tolerance: float) -> None:
    """Raise ValueError if the relative L2 error of `actual` exceeds `tolerance` or is NaN."""
    error = np.linalg.norm(actual - expected) / max(float(np.linalg.norm(expected)), 1.0)
    if not error <= tolerance:
        raise ValueError(
            f"the relative error on the sample images is {error:.2%}, "
            f"and the tolerance is {tolerance:.2%}"
        )
