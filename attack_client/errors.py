"""Errors that prevent an attack from starting, or abort it."""

import numpy as np
from numpy.typing import NDArray


class AttackError(Exception):
    """The options or input files are invalid, so the attack cannot start."""


class AttackAbortedError(Exception):
    """No further query can be sent. The partial results are still reported."""

    partial_scores: NDArray[np.float32] | None = None
    """Set by `Oracle.score_images`: its result so far, with NaN for each unanswered query."""


class QueryBudgetError(AttackAbortedError):
    """The query budget is exhausted. In training, this triggers the final evaluation."""
