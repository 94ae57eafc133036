"""RayS: a label-only search for the sign direction with the nearest decision boundary.

Chen and Gu, "RayS: A Ray Searching Method for Hard-label Adversarial Attack", KDD 2020.
"""

import numpy as np

from attack_client.evasion.attacks.sign_blocks import flip_block, generate_blocks
from attack_client.evasion.target import ImageTarget
from attack_client.program import FloatArray

_MAX_RADIUS = 255.0
_RADIUS_TOLERANCE = 0.25
"""In 8-bit levels."""
_MAX_DITHER = 0.49
"""A fixed dither makes fractional radii distinct 8-bit queries, and keeps integer radii exact."""


def run_rays(target: ImageTarget, rng: np.random.Generator) -> None:
    dither = rng.uniform(-_MAX_DITHER, _MAX_DITHER, target.shape).astype(np.float32)
    signs, radius = np.ones(target.shape, np.float32), _MAX_RADIUS
    for block in generate_blocks(signs.size):
        candidate = flip_block(signs, block)
        if (candidate_radius := _reduce_radius(target, candidate, dither, radius)) < radius:
            signs, radius = candidate, candidate_radius


def _reduce_radius(
    target: ImageTarget, signs: FloatArray, dither: FloatArray, radius: float
) -> float:
    """Return the smallest misclassified radius found along `signs`, or `radius` if none is less.

    Most directions are rejected by one query. Most others improve the radius only slightly, so an
    exponential search precedes the bisection.
    """

    def is_misclassified(candidate_radius: float) -> bool:
        return target.is_misclassified(max(candidate_radius, target.epsilon) * signs + dither)

    step = _RADIUS_TOLERANCE
    while is_misclassified(radius - step):
        radius, step = radius - step, 2 * step
    while (step := step / 2) >= _RADIUS_TOLERANCE:
        if is_misclassified(radius - step):
            radius -= step
    return radius
