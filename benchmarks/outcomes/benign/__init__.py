"""Benign customers: traffic whose images never depend on the service's responses."""

from benchmarks.outcomes.benign import development, held_out
from benchmarks.outcomes.benign.kind import BenignKind, Category, Upload
from benchmarks.outcomes.dataset import Split

__all__ = ["BenignKind", "Category", "Upload", "list_benign_kinds"]

_GENERATORS = {Split.DEVELOPMENT: development.GENERATORS, Split.HELD_OUT: held_out.GENERATORS}


def list_benign_kinds(split: Split) -> list[BenignKind]:
    """Return the kinds of `split`, grouped by category. Names are unique across both splits."""
    return [
        BenignKind(name, category, split, generate)
        for category, generators in _GENERATORS[split].items()
        for name, generate in generators.items()
    ]
