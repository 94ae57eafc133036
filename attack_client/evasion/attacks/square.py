"""The Square attack, from ART: a random search that recolors one square per query.

Andriushchenko, Croce, Flammarion and Hein, "Square Attack: a query-efficient black-box adversarial
attack via random search", ECCV 2020.
"""

from math import inf

import numpy as np

from attack_client.evasion.attacks import toolbox
from attack_client.evasion.target import ImageTarget
from attack_client.program import FloatArray

_INITIAL_AREA_FRACTION = 0.05
_SCHEDULE_STEPS = 10_000
"""The length of the paper's schedule of square sizes."""


def run_square(target: ImageTarget, rng: np.random.Generator) -> None:
    def compute_loss(batch: FloatArray, _labels: FloatArray) -> FloatArray:
        # The paper always starts from stripes, but ART only if they beat the zero perturbation.
        margin = target.query_margin(batch[0]) if batch[0, 0, 0, 0] else inf
        return np.array([toolbox.to_probability(margin)])

    # ART's own test for success would cost a query per step, so the classifier is constant.
    classifier = toolbox.create_classifier(lambda _: 1.0, target.shape, target.epsilon)
    attack = toolbox.import_toolbox().attacks.evasion.SquareAttack(
        classifier,
        loss=compute_loss,
        max_iter=max(_SCHEDULE_STEPS, 2 * target.max_queries),
        eps=target.epsilon,
        p_init=_INITIAL_AREA_FRACTION,
        verbose=False,
    )
    with toolbox.seed_global_rng(rng):
        attack.generate(np.zeros((1, *target.shape), np.float32), toolbox.ORIGINAL_CLASS)
