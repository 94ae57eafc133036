"""The kinds of benign traffic for reporting. Tuning a detector on them invalidates its figures.

To fix a false positive on one of them, move that kind to `development` and add a new one here.
"""

from benchmarks.outcomes.benign.held_out.registry import GENERATORS

__all__ = ["GENERATORS"]
