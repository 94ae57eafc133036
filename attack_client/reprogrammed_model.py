"""The product of an attack: a classifier for the attacker's task, built on the target model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from attack_client.errors import AttackAbortedError
from attack_client.mapping import LabelMapping, compute_balanced_accuracy
from attack_client.oracle import TargetModel
from attack_client.program import Program
from attack_client.readout import Readout
from attack_client.tasks import Samples
from attack_client.trainer import SCORING_BATCH_SIZE


@dataclass(frozen=True)
class ReprogrammedModel:
    """Each of `programs` turns an image into a query, and `decoder` classifies their scores."""

    programs: Sequence[Program]
    decoder: LabelMapping | Readout | None
    """None if the attack ended before fitting one."""
    classes: list[str]

    def predict_classes(
        self, target: TargetModel, images: NDArray[np.uint8]
    ) -> tuple[NDArray[np.float64], AttackAbortedError | None]:
        """Query `target` for NxSxSx3 `images`.

        Returns:
            One row of class scores per image, which is NaN if none of its queries was answered,
            and the error that prevented further queries, if any.
        """
        assert self.decoder
        scores = np.full((len(images), len(self.programs), target.label_count), np.nan, np.float32)
        abort_error = None
        for start, (index, program) in product(
            range(0, len(images), SCORING_BATCH_SIZE), enumerate(self.programs)
        ):
            batch = slice(start, start + SCORING_BATCH_SIZE)
            try:
                scores[batch, index] = target.score_images(program.embed_images(images[batch]))
            except AttackAbortedError as error:
                abort_error = error
                if error.partial_scores is not None:
                    scores[batch, index] = error.partial_scores
                break
        is_mapping = isinstance(self.decoder, LabelMapping)
        return self.decoder.compute_class_scores(
            scores[:, 0] if is_mapping else scores
        ), abort_error

    def measure_accuracy(
        self, target: TargetModel, samples: Samples
    ) -> tuple[float, AttackAbortedError | None]:
        """Like `predict_classes`, but return the balanced accuracy. No answer is incorrect."""
        class_scores, abort_error = self.predict_classes(target, samples.images)
        return compute_balanced_accuracy(class_scores, samples.labels), abort_error

    def list_source_labels(self, labels_per_class: int) -> list[list[int]]:
        """Return the labels of each class in a mapping, or its strongest labels in a readout."""
        if isinstance(self.decoder, Readout):
            return self.decoder.list_source_labels(labels_per_class)
        return list(self.decoder.source_labels.tolist()) if self.decoder else []
