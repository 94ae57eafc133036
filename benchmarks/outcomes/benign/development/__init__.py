"""The kinds of benign traffic that a detector may be tuned on."""

from benchmarks.outcomes.benign.development.registry import GENERATORS

__all__ = ["GENERATORS"]
