"""Bandits with time and data priors: a running gradient estimate on tiles, updated per pair.

Ilyas, Engstrom and Madry, "Prior Convictions: Black-Box Adversarial Attacks with Bandits and
Priors", ICLR 2019.
"""

from math import isfinite, sqrt

import numpy as np

from attack_client.evasion.attacks.tiles import TileGrid
from attack_client.evasion.target import ImageTarget

_GRID_SIZE = 50
_PROBE_RMS = 2.0
"""In 8-bit levels. The paper's finite differences would vanish in an 8-bit query."""
_PRIOR_LEARNING_RATE = 0.1
"""Applies to margin differences that are normalized by their running RMS."""
_MEAN_SQUARE_DECAY = 0.9
_STEP_FRACTION = 0.2
"""The step size as a fraction of epsilon."""
_STEPS_PER_CHECK = 4
"""The probes exceed epsilon, so the current perturbation is also queried at this interval."""


def run_bandits(target: ImageTarget, rng: np.random.Generator) -> None:
    grid = TileGrid(target.shape, _GRID_SIZE)
    # The paper's exponentiated gradient step is an additive step on the prior's logits.
    perturbation, prior_logits = np.zeros((2, *grid.shape), np.float32)
    mean_square = 0.0
    while True:
        for _ in range(_STEPS_PER_CHECK):
            direction, prior = rng.standard_normal(grid.shape, np.float32), np.tanh(prior_logits)
            forward_margin, backward_margin = (
                target.query_margin(grid.upsample(perturbation + _PROBE_RMS * probe))
                for probe in (prior + direction, prior - direction)
            )
            difference = backward_margin - forward_margin
            if difference and isfinite(difference):
                mean_square += (1 - _MEAN_SQUARE_DECAY) * (difference**2 - mean_square)
                prior_logits += _PRIOR_LEARNING_RATE * difference / sqrt(mean_square) * direction
            perturbation += _STEP_FRACTION * target.epsilon * np.sign(prior_logits)
            perturbation = perturbation.clip(-target.epsilon, target.epsilon)
        target.query_margin(grid.upsample(perturbation))
