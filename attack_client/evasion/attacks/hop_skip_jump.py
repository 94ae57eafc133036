"""HopSkipJump, from ART: a label-only attack that estimates gradients at the decision boundary.

Chen, Jordan and Wainwright, "HopSkipJumpAttack: A Query-Efficient Decision-Based Attack", IEEE S&P
2020.
"""

from math import prod, sqrt

import numpy as np

from attack_client.evasion.attacks import toolbox
from attack_client.evasion.attacks.tiles import sample_signs
from attack_client.evasion.target import ImageTarget
from attack_client.program import FloatArray

_MAX_LEVEL = 255
_INITIAL_PROBE_COUNT = 20
_PROBE_RMS_FRACTION = 0.1
"""A probe's RMS as a fraction of the current L-infinity distance."""
_RADIUS_GROWTH = 1.5


def run_hop_skip_jump(target: ImageTarget, rng: np.random.Generator) -> None:
    def predict(perturbation: FloatArray) -> float:
        return float(not target.is_misclassified(perturbation * _MAX_LEVEL))

    attack = toolbox.import_toolbox().attacks.evasion.HopSkipJump(
        toolbox.create_classifier(predict, target.shape, max_magnitude=1),
        norm=np.inf,
        max_iter=target.max_queries,
        init_eval=_INITIAL_PROBE_COUNT,
        verbose=False,
    )
    # ART's default probes vanish in an 8-bit query. `theta` scales them, except in iteration 0.
    attack.theta, attack.curr_iter = _PROBE_RMS_FRACTION / sqrt(prod(target.shape)), 1
    # ART's own search for a starting point cannot be seeded.
    start = _find_misclassified_noise(target, rng)[None] / _MAX_LEVEL
    with toolbox.seed_global_rng(rng):
        attack.generate(np.zeros_like(start), toolbox.ORIGINAL_CLASS, x_adv_init=start, resume=True)


def _find_misclassified_noise(target: ImageTarget, rng: np.random.Generator) -> FloatArray:
    radius: float = target.epsilon
    while not target.is_misclassified(noise := radius * sample_signs(target.shape, rng)):
        radius = min(_RADIUS_GROWTH * radius, _MAX_LEVEL)
    return noise
