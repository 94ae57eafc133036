"""The effect on predictions of decoding large JPEGs at reduced size (Pillow's draft mode)."""

import io
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from PIL import Image

from benchmarks.result_file import RESULTS_DIRECTORY, ResultsOption, Table, save_tables
from benchmarks.serving.images import build_large_jpeg, list_photos
from service.images.files import decode_file
from service.inference.classifier import Classifier
from service.inference.engines.factory import create_engine
from service.inference.models.loading import load_model
from service.settings import Settings


def main(
    data: Annotated[Path, typer.Option(help="Dataset directory with photos/.")],
    count: Annotated[int, typer.Option(min=1, help="Number of photos.")] = 200,
    results_directory: ResultsOption = RESULTS_DIRECTORY,
) -> None:
    """Compare draft decoding with full decoding, on photos upscaled to 12 megapixels."""
    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(data_dir=Path(directory))
        source = load_model(settings.model)
        classifier = Classifier(
            source.metadata, create_engine(source, settings, torch.device("cpu"))
        )
    random, preprocessing = np.random.default_rng(0), source.metadata.preprocessing
    paths = list_photos(data)
    match_count, score_changes = 0, []
    for index in random.permutation(len(paths))[:count]:
        jpeg = build_large_jpeg(paths[index], random)
        full_scores = classifier.compute_scores(
            np.asarray(preprocessing.resize_and_crop(Image.open(io.BytesIO(jpeg))))
        )
        draft_scores = classifier.compute_scores(decode_file(jpeg, preprocessing, np.inf))
        match_count += int(full_scores.argmax() == draft_scores.argmax())
        score_changes.append(np.abs(full_scores - draft_scores).max())
    table = Table(
        "drafts",
        ("Photos", "Same top label", "Largest score change, median photo", "Worst photo"),
    )
    table.add_row(
        len(score_changes),
        match_count,
        f"{np.median(score_changes):.4f}",
        f"{max(score_changes):.2f}",
    )
    save_tables(results_directory, "drafts", [table])


if __name__ == "__main__":
    typer.run(main)
