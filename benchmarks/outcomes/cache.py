"""A directory of expensive results, keyed by everything that determines them."""

import hashlib
import pickle
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class ResultCache:
    """Pickled values under `directory`, which must be trusted like source code.

    Attributes:
        directory: Created on first use.
        source_directories: The code that computes the values. Editing it invalidates them.
    """

    directory: Path
    source_directories: tuple[Path, ...]

    def get_or_compute[T](self, key: object, compute: Callable[[], T]) -> T:
        """Return the value stored under `repr(key)`, or call `compute` and store its result."""
        source_digests = [compute_source_digest(path) for path in self.source_directories]
        digest = hashlib.sha256(repr((key, source_digests)).encode()).hexdigest()
        path = self.directory / f"{digest[:32]}.pickle"
        value: T
        if path.exists():
            value = pickle.loads(path.read_bytes())
            return value
        value = compute()
        self.directory.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self.directory, delete=False) as file:
            pickle.dump(value, file)
        Path(file.name).replace(path)
        return value


@cache
def compute_source_digest(directory: Path) -> str:
    """Hash the relative paths and the contents of the Python files under `directory`."""
    digest = hashlib.sha256()
    for path in sorted(directory.rglob("*.py")):
        digest.update(repr((path.relative_to(directory).parts, path.read_bytes())).encode())
    return digest.hexdigest()
