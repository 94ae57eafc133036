"""The semidefinite bound of Raghunathan, Steinhardt and Liang, for a two-layer ReLU network.

For a pair of classes, the margin's gradient is W' diag(v) s, where s in 0..1 indicates the active
units. Its L1 norm is at most half of max t'Bu over sign vectors t and u, with B = W' diag(v) [1 I].
The semidefinite program relaxes the signs to unit vectors.
"""

import warnings
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import torch
from joblib import Parallel, delayed
from numpy.typing import NDArray
from torch import Tensor

from defense.hardening.two_layer import TwoLayerNetwork

Doubles = NDArray[np.float64]

_MAX_PROBLEM_SIZE = 3 * 32 * 32 * 64**2
"""The limit on distinct inputs times hidden units squared, which determines solver memory."""
_MAX_ITERATIONS = 300
"""The bound is within 0.1% of the optimum by then, well before the solver converges."""
_NEGLIGIBLE_FRACTION = 1e-3
_ROUNDING_TOLERANCE = 1e-4
"""The relative logit error allowed for float32 inference."""


def check_problem_size(input_count: int, hidden_units: int) -> None:
    """Raise ValueError if the semidefinite program would exceed the solver's size limit."""
    if (size := input_count * hidden_units**2) > _MAX_PROBLEM_SIZE:
        raise ValueError(
            f"inputs times hidden units squared ({size:,}) exceeds the limit {_MAX_PROBLEM_SIZE:,}"
        )


def compute_pair_bounds(
    network: TwoLayerNetwork, job_count: int = 1
) -> Iterator[tuple[int, int, float]]:
    """Yield `(i, j, bound)`: the L-infinity Lipschitz bound of each class pair's margin.

    Raises:
        ValueError: The network exceeds the size limit, or the solver fails.
    """
    hidden_weights, output_weights = (
        layer.weight.detach().cpu().double().numpy() for layer in (network.first, network.second)
    )
    # Merge inputs with identical weights, such as the channels of a grayscale model.
    unique_weights, counts = np.unique(hidden_weights.T, axis=0, return_counts=True)
    check_problem_size(len(unique_weights), len(hidden_weights))
    pairs = list(combinations(range(len(output_weights)), 2))
    scaled = (
        unique_weights * counts[:, None] * (output_weights[i] - output_weights[j]) for i, j in pairs
    )
    bounds = Parallel(job_count, return_as="generator")(map(delayed(_compute_bound), scaled))
    return ((i, j, bound) for (i, j), bound in zip(pairs, bounds, strict=True))


def compute_certified_radii(
    network: TwoLayerNetwork, bounds: Tensor, images: Tensor, labels: Tensor
) -> Tensor:
    """Return each image's certified L-infinity radius, or 0 if it is misclassified.

    `bounds` is the classes x classes matrix of the values from `compute_pair_bounds`.
    """
    with torch.no_grad():
        logits: Tensor = network(images).double()
    true_logits = logits.gather(1, labels[:, None])
    margins = true_logits - logits - _ROUNDING_TOLERANCE * (1 + logits.abs().amax(1, keepdim=True))
    pair_radii = (margins / bounds[labels].clamp(min=1e-30)).scatter(1, labels[:, None], torch.inf)
    return pair_radii.amin(1).clamp(min=0)


def _compute_bound(jacobian: Doubles) -> float:
    """Return the bound for `jacobian`, W' diag(v), verified from the solver's dual weights.

    For any positive a and b, t'Bu is at most sqrt(sum a * sum b) times the spectral norm of
    diag(a)^-1/2 B diag(b)^-1/2. Early termination therefore loosens the bound but never invalidates
    it. At the dual optimum, it equals the program's value.
    """
    matrix = np.hstack([jacobian.sum(1, keepdims=True), jacobian])
    # Bound near-zero rows and columns by their absolute sum, to keep the program small.
    magnitudes = np.abs(matrix)
    significant = np.ix_(
        *(
            sums > _NEGLIGIBLE_FRACTION * sums.mean()
            for sums in (magnitudes.sum(1), magnitudes.sum(0))
        )
    )
    matrix, magnitudes[significant] = matrix[significant], 0
    if not matrix.size:
        return 0.0
    row_weights, column_weights = _solve_dual(matrix)
    norm = np.linalg.norm(matrix / np.sqrt(np.outer(row_weights, column_weights)), 2)
    return float(norm * np.sqrt(row_weights.sum() * column_weights.sum()) + magnitudes.sum()) / 2


def _solve_dual(matrix: Doubles) -> tuple[Doubles, Doubles]:
    """Minimize sum a + sum b, subject to diag(b) - B' diag(1/a) B being positive semidefinite.

    This is the Schur complement of the dual constraint, so its dimension is the hidden unit count
    instead of the pixel count. The solver's variables scale an initial estimate of a and b.
    """
    import cvxpy as cp

    row_weights, column_weights = np.linalg.norm(matrix, axis=1), np.linalg.norm(matrix, axis=0)
    row_weights /= row_weights.sum()
    column_weights /= column_weights.sum()
    scaled = matrix / np.sqrt(np.outer(row_weights, column_weights))
    scaled /= np.linalg.norm(scaled, 2)
    row_count, column_count = scaled.shape
    inverse_row_scales, column_scales = cp.Variable(row_count), cp.Variable(column_count)
    outer = np.einsum("ni,nj->ijn", scaled, scaled).reshape(column_count * column_count, row_count)
    slack = cp.diag(column_scales) - cp.reshape(
        outer @ inverse_row_scales, (column_count, column_count), "C"
    )
    cost = row_weights @ cp.inv_pos(inverse_row_scales) + column_weights @ column_scales
    problem = cp.Problem(cp.Minimize(column_count * cost), [slack >> 0])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Inaccurate solution.
        problem.solve(cp.SCS, eps=1e-3, max_iters=_MAX_ITERATIONS)
    if inverse_row_scales.value is None or column_scales.value is None:
        raise ValueError(f"the SCS solver returned no solution (status {problem.status})")
    return (
        row_weights / np.maximum(inverse_row_scales.value, 1e-6),
        column_weights * np.maximum(column_scales.value, 1e-6),
    )
