"""SimBA, from ART: steps along one basis vector at a time, here clipped to the L-infinity bound.

Guo, Gardner, You, Wilson and Weinberger, "Simple Black-box Adversarial Attacks", ICML 2019.
"""

from typing import Any

import numpy as np

from attack_client.evasion.attacks import toolbox
from attack_client.evasion.target import ImageTarget
from attack_client.program import FloatArray

_FREQUENCY_COUNT = 28
"""The lowest frequencies along each axis, which are searched first."""
_DCT_STEP_FRACTION = 0.5
"""The amplitude of one DCT step as a fraction of epsilon."""


def run_simba_pixels(target: ImageTarget, rng: np.random.Generator) -> None:
    _run_simba(target, rng, attack="px", epsilon=target.epsilon, freq_dim=1)


def run_simba_dct(target: ImageTarget, rng: np.random.Generator) -> None:
    side = max(target.shape[:2])
    # An orthonormal DCT basis image has an amplitude of 2 / side.
    coefficient = _DCT_STEP_FRACTION * target.epsilon * side / 2
    _run_simba(target, rng, attack="dct", epsilon=coefficient, freq_dim=min(_FREQUENCY_COUNT, side))


def _run_simba(target: ImageTarget, rng: np.random.Generator, **parameters: Any) -> None:
    height, width, channel_count = target.shape
    # ART's DCT requires a square input, so the perturbation is square and is cropped.
    square_shape = (max(height, width), max(height, width), channel_count)

    def predict(perturbation: FloatArray) -> float:
        return toolbox.to_probability(target.query_margin(perturbation[:height, :width]))

    classifier = toolbox.create_classifier(predict, square_shape, target.epsilon)
    attack = toolbox.import_toolbox().attacks.evasion.SimBA(
        classifier, max_iter=2 * target.max_queries, verbose=False, **parameters
    )
    with toolbox.seed_global_rng(rng):
        attack.generate(np.zeros((1, *square_shape), np.float32), toolbox.ORIGINAL_CLASS)
