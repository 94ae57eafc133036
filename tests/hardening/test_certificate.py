from itertools import product

import cvxpy as cp
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from defense.hardening.attacks import (
    AttackTarget,
    compute_margin_loss,
    run_carlini_wagner,
    run_fgsm,
    run_pgd,
)
from defense.hardening.certificate import compute_certified_radii, compute_pair_bounds
from defense.hardening.two_layer import TwoLayerNetwork


def compute_bound_matrix(network):
    bounds = torch.zeros(2 * [network.second.out_features], dtype=torch.float64)
    for row, column, bound in compute_pair_bounds(network):
        bounds[row, column] = bounds[column, row] = bound
    return bounds


@given(st.integers(0, 2**32), st.integers(1, 6), st.sampled_from([0.01, 1, 30]), st.booleans())
def test_no_attack_succeeds_within_the_certified_radius(seed, hidden_size, scale, is_grayscale):
    torch.manual_seed(seed)
    network = (
        TwoLayerNetwork(2, hidden_size, 3).to_rgb()
        if is_grayscale
        else TwoLayerNetwork(6, hidden_size, 3)
    )
    network.first.weight.data *= scale
    network.second.bias.data *= 0.1
    images = torch.rand(6, 3, 1, 2)
    labels = network(images).argmax(1)
    safe_radii = compute_certified_radii(
        network, compute_bound_matrix(network), images, labels
    ).clamp(max=1)
    corners = torch.tensor(list(product((-1.0, 1.0), repeat=6))).view(-1, 3, 1, 2)
    for image, label, radius in zip(
        images.split(1), labels.split(1), safe_radii.tolist(), strict=True
    ):
        arguments = (AttackTarget(network), image, label, radius)
        attacks = (
            run_fgsm(*arguments),
            run_pgd(*arguments, 8, compute_margin_loss),
            run_carlini_wagner(*arguments, 4),
        )
        attacked = torch.cat([*attacks, (image + radius * corners).clamp(0, 1)])
        assert (network(attacked).argmax(1) == label).all()


def test_bound_equals_the_optimum_of_the_published_sdp():
    network = TwoLayerNetwork(12, 5, 2)
    first, second = (layer.weight.detach().double().numpy() for layer in network.children())
    slopes = first.T * (second[0] - second[1])
    coupling = np.hstack([slopes.sum(1, keepdims=True), slopes])
    cost_matrix = np.block([[np.zeros((12, 12)), coupling], [coupling.T, np.zeros((6, 6))]])
    gram_matrix = cp.Variable(cost_matrix.shape, PSD=True)
    value = cp.Problem(
        cp.Maximize(cp.trace(cost_matrix @ gram_matrix) / 4), [cp.diag(gram_matrix) <= 1]
    ).solve(cp.CLARABEL)
    assert value * (1 - 1e-6) <= compute_bound_matrix(network)[0, 1] <= value * 1.01


def test_certificate_is_tight_when_all_units_are_active():
    """With a tight certificate, a slightly underestimated bound fails the assertions."""
    network = TwoLayerNetwork(12, 3, 2).requires_grad_(False)
    network.first.weight.abs_(), network.first.bias.fill_(1)
    network.second.weight[0].abs_(), network.second.weight[1].zero_()
    image, label = torch.full((1, 3, 2, 2), 0.5), torch.tensor([0])
    network.second.bias[1] += network(image)[0, 0] - network(image)[0, 1] - 0.1
    radius = float(compute_certified_radii(network, compute_bound_matrix(network), image, label))
    assert network(image - radius).argmax() == 0
    assert network(image - 1.02 * radius).argmax() == 1
    assert compute_certified_radii(network, compute_bound_matrix(network), image, 1 - label) == 0


def test_oversized_network_is_rejected_before_solving():
    with pytest.raises(ValueError, match="hidden units squared"):
        compute_pair_bounds(TwoLayerNetwork(784, 500, 2))
