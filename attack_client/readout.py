"""A linear classifier on the scores that a response contains.

Scores are float32, with L values of NaN for a refused query. They are NxL for N images, or NxPxL
if each image was sent with P programs.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils.class_weight import compute_sample_weight

from attack_client.mapping import LabelArray
from attack_client.program import FloatArray

_L2_PENALTY, _L2_PENALTY_TOP_K = 0.1, 5
"""For features of unit total variance. It is reduced for more scores, which are less noisy."""
_RIDGE_PENALTIES = (0.3, 1.0, 3.0, 10.0)
_MIN_SCORE_SCALE = 1e-12


@dataclass(frozen=True)
class Readout:
    """Predicts the task's class from the `top_k` highest scores."""

    top_k: int
    score_scales: FloatArray
    """One per program. Features are linear in scores below it, and logarithmic above it."""
    coefficients: NDArray[np.float64]
    """One row per class, and one column per program and label."""
    intercepts: NDArray[np.float64]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Invert `to_arrays`."""
        return cls(
            int(arrays["top_k"]),
            arrays["score_scales"],
            arrays["coefficients"],
            arrays["intercepts"],
        )

    def to_arrays(self) -> dict[str, Any]:
        """Return the readout's values. The keys are the file format."""
        return {
            "top_k": self.top_k,
            "score_scales": self.score_scales,
            "coefficients": self.coefficients,
            "intercepts": self.intercepts,
        }

    @property
    def label_count(self) -> int:
        return int(self.coefficients.shape[1]) // len(self.score_scales)

    def compute_class_scores(self, scores: FloatArray) -> NDArray[np.float64]:
        """Return one logit per class, or a row of NaN if all of an image's queries were refused."""
        features = _compute_features(scores, self.top_k, self.score_scales)
        logits = features @ self.coefficients.T + self.intercepts
        return np.where(_find_answered(scores)[:, None], logits, np.nan)

    def list_source_labels(self, labels_per_class: int) -> list[list[int]]:
        """Return, for each class, the first program's labels with the highest coefficients."""
        order = np.argsort(-self.coefficients[:, : self.label_count], axis=1, kind="stable")
        return list(order[:, :labels_per_class].tolist())


def fit_readout(
    scores: FloatArray, true_labels: LabelArray, class_count: int, top_k: int
) -> Readout:
    """Fit a class-balanced logistic regression to the answered queries.

    A class with no answered query is never predicted, unless that holds for every class.
    """
    score_scales, is_answered = _estimate_score_scales(scores, top_k), _find_answered(scores)
    features = _compute_features(scores, top_k, score_scales)[is_answered]
    coefficients, intercepts = np.zeros((class_count, features.shape[1])), np.zeros(class_count)
    classes = np.unique(true_labels := true_labels[is_answered])
    intercepts[np.setdiff1d(np.arange(class_count), classes)] = -1e9
    if len(classes) < 2:
        return Readout(top_k, score_scales, coefficients, intercepts)
    normalized, is_used, deviation = _normalize_features(features)
    penalty = _L2_PENALTY * min(_L2_PENALTY_TOP_K / top_k, 1) ** 0.5
    model = LogisticRegression(alpha=penalty, class_weight="balanced", max_iter=3000)
    model.fit(normalized, true_labels)
    fitted_classes = classes[-len(model.coef_) :]  # A binary model has one row, for the second.
    coefficients[fitted_classes[:, None], np.flatnonzero(is_used)] = model.coef_ / deviation
    intercepts[fitted_classes] = model.intercept_ - coefficients[fitted_classes] @ features.mean(0)
    return Readout(top_k, score_scales, coefficients, intercepts)


def measure_separability(scores: FloatArray, true_labels: LabelArray, top_k: int) -> float:
    """Return the leave-one-out R² of a linear fit to the one-hot classes; 0 is no information.

    It has less variance than accuracy on the same queries. A refused query contributes 0.
    """
    is_answered = _find_answered(scores)
    scores, true_labels = scores[is_answered], true_labels[is_answered]
    if len(classes := np.unique(true_labels)) < 2:
        return 0.0
    features = _compute_features(scores, top_k, _estimate_score_scales(scores, top_k))
    model = RidgeCV(_RIDGE_PENALTIES).fit(
        _normalize_features(features)[0],
        (true_labels[:, None] == classes).astype(float),
        sample_weight=compute_sample_weight("balanced", true_labels),
    )
    target_variance = (len(classes) - 1) / len(classes) ** 2
    return float((1 + model.best_score_ / target_variance) * is_answered.mean())


def _find_answered(scores: FloatArray) -> NDArray[np.bool_]:
    """Return whether each image has at least one answered query."""
    return np.asarray(~np.isnan(_add_program_axis(scores)[:, :, 0]).all(1))


def _add_program_axis(scores: FloatArray) -> FloatArray:
    return scores if scores.ndim == 3 else scores[:, None]


def _estimate_score_scales(scores: FloatArray, top_k: int) -> FloatArray:
    """Return, for each program, the median of the lowest score in a response."""
    lowest = np.partition(_add_program_axis(scores), -top_k)[:, :, -top_k]
    medians = np.ma.median(np.ma.masked_invalid(lowest), axis=0).filled(1)
    return np.asarray(np.maximum(medians, _MIN_SCORE_SCALE), np.float32)


def _compute_features(
    scores: FloatArray, top_k: int, score_scales: FloatArray
) -> NDArray[np.float64]:
    """Return Nx(P*L) features, which are 0 outside the top `top_k` and for a refused query.

    With `top_k` 1, they identify the top label and ignore its score.
    """
    scores = _add_program_axis(scores)
    indices = np.argpartition(scores, -top_k)[:, :, -top_k:]
    top_scores = np.take_along_axis(scores, indices, 2)
    values = np.log1p(top_scores / score_scales[:, None]) if top_k > 1 else np.sign(top_scores)
    features = np.zeros(scores.shape)
    np.put_along_axis(features, indices, np.nan_to_num(values), 2)
    return features.reshape(len(scores), -1)


def _normalize_features(
    features: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.bool_], float]:
    """Center the nonzero columns and scale them to unit total variance.

    Returns:
        The normalized columns, the mask that selects them, and the divisor.
    """
    is_used = np.asarray(features.any(0))
    centered = features[:, is_used] - features[:, is_used].mean(0)
    deviation = max(float(np.sqrt(centered.var(0).sum())), 1e-6)
    return centered / deviation, is_used, deviation
