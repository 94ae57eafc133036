"""Trains the encoder of the `paper` profile and calibrates its rho, on development images."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.outcomes.cache import REPOSITORY_ROOT, ResultCache
from benchmarks.outcomes.dataset import Dataset, Split
from benchmarks.outcomes.served_model import DEFAULT_SETTINGS
from defense import SiameseEncoder
from defense.features.pixels import to_levels
from defense.paper.calibration import calibrate_rho
from defense.paper.training import fit_encoder
from service.images.files import decode_file
from service.images.preprocessing import Preprocessing

EPOCH_COUNT = 100


@dataclass(frozen=True)
class CalibratedEncoder:
    encoder: SiameseEncoder
    rho: float


@cache
def load_paper_encoder(
    dataset_directory: Path, output_directory: Path, preprocessing: Preprocessing
) -> CalibratedEncoder:
    """Return the encoder that is cached under `output_directory`, training it on first use."""
    files = Dataset(Split.DEVELOPMENT, dataset_directory).list_files("objects")
    encoders = ResultCache(output_directory / "encoders", (REPOSITORY_ROOT / "defense" / "paper",))
    return encoders.get_or_compute(
        (files, preprocessing, EPOCH_COUNT), partial(_train_encoder, files, preprocessing)
    )


def _train_encoder(files: list[Path], preprocessing: Preprocessing) -> CalibratedEncoder:
    torch.manual_seed(0)
    rng, encoder = np.random.default_rng(0), SiameseEncoder(DEFAULT_SETTINGS.paper_input_size)
    max_pixels = DEFAULT_SETTINGS.max_megapixels * 1e6
    images = (decode_file(path.read_bytes(), preprocessing, max_pixels) for path in files)
    inputs = torch.stack([encoder.preprocess(to_levels(image)) for image in images])
    class_indices = np.unique([path.parent.name for path in files], return_inverse=True)[1]
    for _ in fit_encoder(encoder, inputs, class_indices, EPOCH_COUNT, rng):
        pass
    with torch.inference_mode():
        embeddings = encoder(inputs).numpy()
    rho = calibrate_rho(embeddings, DEFAULT_SETTINGS.history_queries, rng)
    return CalibratedEncoder(encoder, rho)
