import numpy as np
import pytest
import torch

from benchmarks.hardening.toolbox import run_toolbox_pgd
from defense.hardening.attacks import AttackTarget, run_carlini_wagner, run_fgsm, run_pgd
from defense.hardening.audit import RobustnessAudit, measure_pgd_accuracy
from defense.hardening.layers import DefenseLayers
from tests.defense.test_devices import GPU


def compute_accuracy(network, images, labels):
    return float((network(images).argmax(1) == labels).float().mean())


def test_attacks_respect_epsilon_and_carlini_wagner_has_the_smallest_norm(
    standard_network, test_set
):
    images, labels = test_set
    target = AttackTarget(standard_network)
    fgsm_images = run_fgsm(target, images, labels, 0.3)
    pgd_images, cw_images = (
        attack(target, images, labels, 0.3, 30) for attack in (run_pgd, run_carlini_wagner)
    )
    assert compute_accuracy(standard_network, images, labels) > 0.9
    for attacked in (fgsm_images, pgd_images, cw_images):
        assert (attacked - images).abs().max() <= 0.3 + 1e-6
        assert 0 <= attacked.min() <= attacked.max() <= 1
        assert compute_accuracy(standard_network, attacked, labels) < 0.1
    assert (cw_images - images).norm() < 0.7 * (pgd_images - images).norm()


def test_pgd_is_at_least_as_strong_as_the_toolbox_pgd(train_network, test_set):
    network, (images, labels) = train_network(0.15, clean_weight=0), test_set
    np.random.seed(0)
    toolbox_accuracy = min(
        compute_accuracy(
            network, run_toolbox_pgd(network, images, labels, 0.2, 20, step_fraction), labels
        )
        for step_fraction in (1 / 8, 1 / 4)
    )
    pgd_accuracy = compute_accuracy(
        network, run_pgd(AttackTarget(network), images, labels, 0.2, 20), labels
    )
    assert 0 < pgd_accuracy <= toolbox_accuracy < compute_accuracy(network, images, labels)


@pytest.mark.parametrize(("steps", "clean_weight"), [(0, 0.5), (5, 0.5), (5, 0)])
def test_adversarial_training_improves_robust_accuracy(
    train_network, standard_network, test_set, steps, clean_weight
):
    clean_accuracy, robust_accuracy = measure_pgd_accuracy(
        train_network(0.15, steps, clean_weight), *test_set, 0.15, 20
    )
    assert clean_accuracy > 0.85
    assert robust_accuracy > measure_pgd_accuracy(standard_network, *test_set, 0.15, 20)[1] + 0.2


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_adaptive_attack_defeats_and_reports_gradient_masking_layers(
    train_network, test_set, device
):
    images, labels = (tensor[:40].to(device) for tensor in test_set)
    defenses = [DefenseLayers(name, seed=0) for name in ("bit-depth:3", "pruning:1", "crop:0.9")]
    undefended, *findings = RobustnessAudit(train_network().to(device), 0.3, 20, 4).run(
        images, labels, defenses
    )
    assert undefended.adaptive == 0 and not undefended.warnings
    for finding in findings:
        assert finding.naive["C&W"] > 0.2 and finding.adaptive < 0.05, finding
        assert "Gradient masking" in finding.warnings[0]


def test_gradient_masking_in_the_model_is_reported(standard_network, test_set):
    def mask_gradients(images):
        return standard_network((images * 255).round() / 255) + 0 * images.mean()

    (finding,) = RobustnessAudit(mask_gradients, 0.1, 5).run(*test_set, [])
    assert finding.adaptive > 0.8 and "unbounded attack" in finding.warnings[0]


def test_robust_model_has_no_warnings(train_network, test_set):
    (finding,) = RobustnessAudit(train_network(0.15, clean_weight=0), 0.15, 20).run(*test_set, [])
    assert 0.3 < finding.adaptive <= min(finding.naive.values()) and not finding.warnings


def test_pgd_succeeds_on_saturated_logits(standard_network, test_set):
    images, labels = test_set
    attacked = run_pgd(AttackTarget(lambda x: 1e4 * standard_network(x)), images, labels, 0.3, 20)
    assert (
        torch.isfinite(attacked).all() and compute_accuracy(standard_network, attacked, labels) == 0
    )
