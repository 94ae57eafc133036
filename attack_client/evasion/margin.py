"""The margin loss, from the top-k scores of one response."""

from math import log

from attack_client.api import QueryResult

_MIN_SCORE = 1e-30
_MIN_ROUNDED_SCORE = 0.005
"""Replaces a score that was rounded to 0: the midpoint of the scores that round to 0."""


def compute_margin(result: QueryResult, label: int) -> float:
    """Return the log score of `label` minus the highest other log score.

    A score that the response omits is replaced by its upper bound.
    """
    scores = {prediction.index: prediction.score for prediction in result.predictions}
    residual = 1 - sum(scores.values())
    label_score = scores.pop(label) if label in scores else min(residual, *scores.values())
    other_score = max(scores.values(), default=residual)
    min_score = _MIN_ROUNDED_SCORE if result.scores_rounded else _MIN_SCORE
    return log(max(label_score, min_score)) - log(max(other_score, min_score))
