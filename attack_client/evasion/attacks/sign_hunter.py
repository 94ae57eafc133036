"""SignHunter: flips the signs of ever smaller blocks, and keeps a flip that lowers the loss.

Al-Dujaili and O'Reilly, "Sign Bits Are All You Need for Black-Box Attacks", ICLR 2020.
"""

import numpy as np

from attack_client.evasion.attacks.sign_blocks import flip_block, generate_blocks
from attack_client.evasion.target import ImageTarget


def run_sign_hunter(target: ImageTarget, rng: np.random.Generator) -> None:
    """Attack `target`. The attack is deterministic, so `rng` is unused."""
    perturbation = np.full(target.shape, target.epsilon, np.float32)
    best_margin = target.query_margin(perturbation)
    for block in generate_blocks(perturbation.size):
        candidate = flip_block(perturbation, block)
        if (margin := target.query_margin(candidate)) < best_margin:
            perturbation, best_margin = candidate, margin
