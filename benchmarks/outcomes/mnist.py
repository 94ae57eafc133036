"""The adversarial task: MNIST, divided between the splits."""

import shutil
from pathlib import Path

from benchmarks.attack.harness import Harness
from benchmarks.outcomes.dataset import Dataset
from benchmarks.outcomes.environment import Environment


def get_mnist_directory(environment: Environment) -> Path:
    """Return a directory with the images of the split, by digit. The first call creates it."""
    split, output_directory = environment.dataset.split, environment.output_directory
    split_directory = output_directory / f"mnist-{split}"
    if not split_directory.exists():
        source = Path(Harness(output_directory, output_directory, seed=0).prepare_task("mnist"))
        staging_directory = split_directory.with_suffix(".partial")
        for path in Dataset(split, source.parent).list_files(source.name):
            (staging_directory / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, staging_directory / path.parent.name)
        staging_directory.rename(split_directory)
    return split_directory
