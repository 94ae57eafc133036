"""Fits a label mapping to the model's scores.

Scores are NxL float32 arrays, with a row of NaN for a refused query.
"""

import numpy as np

from attack_client.mapping import LabelArray, LabelMapping
from attack_client.program import FloatArray


def fit_mapping(
    scores: FloatArray,
    true_labels: LabelArray,
    class_count: int,
    labels_per_class: int,
    initial_mapping: LabelMapping | None = None,
) -> LabelMapping:
    """Select the source labels that best discriminate the classes.

    Low-probability labels work best: their scores have similar magnitudes, so no label dominates
    its class's mean. But top-k truncation and rounding preserve only the highest scores, so the
    search starts from both the median-ranked and the top-ranked labels.

    Args:
        scores: The scores of N training images.
        true_labels: The class index of each image.
        class_count: The number of classes in the task.
        labels_per_class: The number of source labels to select for each class.
        initial_mapping: A warm start, used instead of the median-ranked labels.
    """
    top_mapping = LabelMapping.from_mean_scores(scores, true_labels, class_count, labels_per_class)
    is_answered = ~np.isnan(scores[:, 0])
    if not is_answered.any():
        return initial_mapping or top_mapping
    scores, true_labels = np.maximum(scores[is_answered], 1e-12), true_labels[is_answered]
    ranked_labels, source_count = np.log(scores).mean(0).argsort(), class_count * labels_per_class
    median_labels = ranked_labels[(len(ranked_labels) - source_count) // 2 :][:source_count]
    median_mapping = LabelMapping(
        median_labels.reshape(labels_per_class, class_count).T, inverse_temperature=5
    )
    pass_count = 1 if initial_mapping else 3
    candidates = [
        _run_coordinate_descent(scores, true_labels, mapping, pass_count)
        for mapping in (initial_mapping or median_mapping, top_mapping)
    ]
    return max(candidates, key=lambda mapping: mapping.compute_accuracy(scores, true_labels))


def _run_coordinate_descent(
    scores: FloatArray, true_labels: LabelArray, initial_mapping: LabelMapping, pass_count: int
) -> LabelMapping:
    """Replace one source label at a time with the one that minimizes the cross-entropy."""
    source_labels = initial_mapping.source_labels.copy()
    exponent = initial_mapping.inverse_temperature
    sample_weights = (1 / np.bincount(true_labels)[true_labels]).astype(np.float32)
    for slot, class_index in list(np.ndindex(source_labels.T.shape)) * pass_count:
        class_sums = scores[:, source_labels].sum(2, dtype=np.float64)
        other_sums = np.delete(class_sums, class_index, 1)
        other_logits = np.log((other_sums**exponent).sum(1)).astype(np.float32)
        fixed_sums = scores[:, np.delete(source_labels[class_index], slot)].sum(1, keepdims=True)
        margins = (exponent * np.log(fixed_sums + scores) - other_logits[:, None]).clip(-80, 80)
        in_class = true_labels == class_index
        losses = (
            sample_weights @ np.log1p(np.exp(margins))
            - sample_weights[in_class] @ margins[in_class]
        )
        losses[np.setdiff1d(source_labels, source_labels[class_index, slot])] = np.inf
        source_labels[class_index, slot] = losses.argmin()
    return LabelMapping(source_labels, exponent)
