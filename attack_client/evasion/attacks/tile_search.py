"""A (1+1) evolutionary algorithm over the signs of tiles.

Based on Meunier, Atif and Teytaud, "Yet another but more efficient black-box adversarial attack:
tiling and evolution strategies", 2019.
"""

from itertools import count
from math import ceil, isfinite

import numpy as np

from attack_client.evasion.attacks.tiles import TileGrid, sample_signs
from attack_client.evasion.target import ImageTarget

_GRID_SIZE = 28
_INITIAL_MUTATION_RATE = 0.05
"""The fraction of signs that one mutation flips."""
_MUTATION_RATE_DECAY_STEPS = 50
"""The mutation rate is halved after this many steps, and decays hyperbolically."""


def run_tile_search(target: ImageTarget, rng: np.random.Generator) -> None:
    grid = TileGrid(target.shape, _GRID_SIZE)
    perturbation = target.epsilon * sample_signs(grid.shape, rng)
    best_margin = target.query_margin(grid.upsample(perturbation))
    for step in count():
        mutation_rate = _INITIAL_MUTATION_RATE / (1 + step / _MUTATION_RATE_DECAY_STEPS)
        candidate = perturbation.copy()
        indices = rng.choice(candidate.size, ceil(mutation_rate * candidate.size), replace=False)
        candidate.reshape(-1)[indices] *= -1
        margin = target.query_margin(grid.upsample(candidate))
        # Accepting ties lets the search cross the plateaus of rounded scores.
        if isfinite(margin) and margin <= best_margin:
            perturbation, best_margin = candidate, margin
