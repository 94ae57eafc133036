"""Projected gradient descent, with gradients estimated by natural evolution strategies (NES).

Ilyas, Engstrom, Athalye and Lin, "Black-box Adversarial Attacks with Limited Queries and
Information", ICML 2018.
"""

import numpy as np

from attack_client.evasion.attacks.tiles import TileGrid
from attack_client.evasion.target import ImageTarget

_PROBES_PER_STEP = 20
_PROBE_RMS = 2.0
"""In 8-bit levels. The paper's 0.001 of the range would vanish in an 8-bit query."""
_STEP_FRACTION = 0.25
"""The step size as a fraction of epsilon."""
_MOMENTUM = 0.7


def run_nes(
    target: ImageTarget,
    rng: np.random.Generator,
    is_antithetic: bool = True,
    grid_size: int = 0,
    is_gray: bool = False,
) -> None:
    """Attack `target`. `grid_size` and `is_gray` select the search space, as in `TileGrid`."""
    grid = TileGrid(target.shape, grid_size, is_gray)
    perturbation, velocity = np.zeros((2, *grid.shape), np.float32)
    direction_count = _PROBES_PER_STEP // 2 if is_antithetic else _PROBES_PER_STEP
    while True:
        probes = _PROBE_RMS * rng.standard_normal((direction_count, *grid.shape), np.float32)
        if is_antithetic:
            probes = np.stack([probes, -probes], 1).reshape(-1, *grid.shape)
        margins = np.array([target.query_margin(grid.upsample(perturbation + p)) for p in probes])
        is_known = np.isfinite(margins)
        if not is_known.any() or not (spread := margins[is_known].std()):
            continue
        weights = np.where(is_known, (margins - margins[is_known].mean()) / spread, 0)
        velocity = _MOMENTUM * velocity + np.tensordot(weights.astype(np.float32), probes, 1)
        perturbation -= _STEP_FRACTION * target.epsilon * np.sign(velocity)
        perturbation = perturbation.clip(-target.epsilon, target.epsilon)
        # The probes exceed epsilon, so only this query can be a success.
        target.query_margin(grid.upsample(perturbation))
