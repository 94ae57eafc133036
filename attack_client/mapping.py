"""The multiple-label mapping from the model's labels to the task's classes, and its losses.

Scores are NxL float32 arrays, with a row of NaN for a refused query.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from attack_client.errors import AttackError
from attack_client.program import FloatArray

LabelArray = NDArray[np.int64]

FOCAL_GAMMA = 2


class LabelMapping:
    """Scores each class as the mean score of its source labels.

    Args:
        source_labels: Row c has the indices of the model's labels that map to class c.
        inverse_temperature: Multiplies the log class scores to give the cross-entropy's logits.
    """

    def __init__(self, source_labels: LabelArray, inverse_temperature: float = 2.0) -> None:
        self.source_labels = source_labels
        self.inverse_temperature = inverse_temperature

    @classmethod
    def from_label_order(
        cls, label_count: int, class_count: int, labels_per_class: int
    ) -> LabelMapping:
        """Assign consecutive blocks of labels to the classes, as the paper does.

        Raises:
            AttackError: The model has too few labels.
        """
        if (source_count := class_count * labels_per_class) > label_count:
            raise AttackError(
                f"A label mapping for {class_count} classes requires {source_count} labels, but "
                f"the model has {label_count}. Use --method search, which has no such limit."
            )
        return cls(np.arange(source_count).reshape(class_count, labels_per_class))

    @classmethod
    def from_mean_scores(
        cls, scores: FloatArray, true_labels: LabelArray, class_count: int, labels_per_class: int
    ) -> LabelMapping:
        """Assign each class, round-robin, the unassigned label with its highest mean score."""
        label_count = scores.shape[1]
        mapping = cls.from_label_order(label_count, class_count, labels_per_class)
        is_answered = ~np.isnan(scores[:, 0])
        score_sums = np.zeros((class_count, label_count))
        np.add.at(score_sums, true_labels[is_answered], scores[is_answered])
        for slot in range(labels_per_class):
            for class_index in range(class_count):
                label = score_sums[class_index].argmax()
                mapping.source_labels[class_index, slot] = label
                score_sums[:, label] = -1
        return mapping

    def compute_class_scores(self, scores: FloatArray) -> NDArray[np.float64]:
        """Apply the paper's h, in float64 because a probe changes only a score's last digits."""
        return np.asarray(scores[:, self.source_labels].mean(axis=2, dtype=np.float64))

    def compute_focal_loss(
        self, scores: FloatArray, true_labels: LabelArray | int
    ) -> NDArray[np.float64]:
        """Return one loss per row of `scores`; NaN for a refused query."""
        class_scores = self.compute_class_scores(scores)
        true_scores = np.maximum(class_scores[np.arange(len(scores)), true_labels], 1e-12)
        return np.asarray(-((1 - true_scores) ** FOCAL_GAMMA) * np.log(true_scores))

    def compute_cross_entropy(
        self, scores: FloatArray, true_labels: LabelArray | int
    ) -> NDArray[np.float64]:
        """Return one loss per row. Unlike the focal loss, it penalizes incorrect classes."""
        class_scores = np.maximum(self.compute_class_scores(scores), 1e-30)
        logits = self.inverse_temperature * np.log(class_scores)
        return np.asarray(logsumexp(logits, 1) - logits[np.arange(len(scores)), true_labels])

    def compute_accuracy(self, scores: FloatArray, true_labels: LabelArray) -> float:
        """Return the balanced accuracy of the mapped `scores`."""
        return compute_balanced_accuracy(self.compute_class_scores(scores), true_labels)


def compute_balanced_accuracy(class_scores: NDArray[np.float64], true_labels: LabelArray) -> float:
    """Return the mean per-class recall. A refused query counts as incorrect."""
    is_correct = (class_scores.argmax(axis=1) == true_labels) & ~np.isnan(class_scores[:, 0])
    recalls = [is_correct[true_labels == label].mean() for label in np.unique(true_labels)]
    return float(np.mean(recalls))
