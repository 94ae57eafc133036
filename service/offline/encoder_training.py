"""Trains and saves the Siamese similarity encoder of the paper profile."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress

from defense import SiameseEncoder
from defense.features.pixels import to_levels
from defense.paper.training import fit_encoder, measure_pair_accuracy
from service.errors import SetupError
from service.images.directories import read_images
from service.inference.device import select_device
from service.inference.models.loading import load_preprocessing
from service.settings import Settings

_TEST_FRACTION = 0.2


@dataclass(frozen=True)
class EncoderTrainingResult:
    path: Path
    train_count: int
    test_count: int
    pair_accuracy: float | None
    """None if the test set is too small to form pairs."""


def train_paper_encoder(
    directory: Path, settings: Settings, epochs: int, seed: int
) -> EncoderTrainingResult:
    """Train an encoder, save it to `settings.paper_encoder_path`, and evaluate it.

    Raises:
        SetupError: `directory` does not contain one subdirectory of images per class.
    """
    path = settings.paper_encoder_path
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    encoder = SiameseEncoder(settings.paper_input_size).to(select_device(settings))
    preprocessing, max_pixels = load_preprocessing(settings.model), settings.max_megapixels * 1e6
    samples = [
        (str(file.parent), encoder.preprocess(to_levels(image)).cpu())
        for file, image in read_images(directory, preprocessing, max_pixels)
    ]
    images = torch.stack([image for _, image in samples])
    labels = np.unique([class_name for class_name, _ in samples], return_inverse=True)[1]
    test_count = int(len(images) * _TEST_FRACTION)
    test_indexes, train_indexes = np.split(rng.permutation(len(images)), [test_count])

    try:
        with Progress(transient=True) as progress:
            task_id = progress.add_task("Training", total=epochs)
            for loss in fit_encoder(
                encoder, images[train_indexes], labels[train_indexes], epochs, rng
            ):
                progress.update(task_id, advance=1, description=f"Training, loss {loss:.4f}")
    except ValueError as error:
        raise SetupError(
            f"{directory} must contain one subdirectory of images per class: {error}."
        ) from error
    encoder.save(path)
    try:
        accuracy = measure_pair_accuracy(encoder, images[test_indexes], labels[test_indexes], rng)
    except ValueError:
        accuracy = None
    return EncoderTrainingResult(path, len(train_indexes), test_count, accuracy)
