"""The inputs that all trials of a run share."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.outcomes.dataset import Dataset
from benchmarks.outcomes.scale import Scale


@dataclass(frozen=True)
class Environment:
    dataset: Dataset
    model_name: str
    scale: Scale
    output_directory: Path
    """Holds the cached model exports, datasets, programs and runs."""
