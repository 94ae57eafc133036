"""The bare engine: decoding and inference on every core, without HTTP, accounts or the defense."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

from benchmarks.serving.load_generator import compute_steady_rate
from service.images.files import decode_file
from service.inference.classifier import Classifier
from service.inference.engines.factory import create_engine
from service.inference.models.loading import load_model
from service.settings import Settings


@contextmanager
def start_bare_engine(
    work_directory: Path, precision: str
) -> Iterator[Callable[[Sequence[bytes]], float]]:
    """Yield a function that classifies files in a child process and returns images per second."""
    settings = Settings(data_dir=work_directory, precision=precision)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield lambda files: executor.submit(_measure_throughput, settings, files).result()


def _measure_throughput(settings: Settings, files: Sequence[bytes]) -> float:
    classifier = _load_classifier(settings)

    def classify_file(file: bytes) -> float:
        """Return the completion time."""
        classifier.compute_scores(
            decode_file(file, classifier.metadata.preprocessing, 1e9), len(files)
        )
        return time.perf_counter()

    with ThreadPoolExecutor(settings.threads + classifier.engine.extra_thread_count) as executor:
        return compute_steady_rate(list(executor.map(classify_file, files)), 4 * settings.threads)


@cache
def _load_classifier(settings: Settings) -> Classifier:
    torch.set_num_threads(1)
    source = load_model(settings.model)
    return Classifier(source.metadata, create_engine(source, settings, torch.device("cpu")))
