"""Adversarial training."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from defense.hardening.attacks import AttackTarget, run_fgsm, run_pgd

Objective = Callable[[Tensor, Tensor, float], Tensor]
"""Maps images, labels and the current fraction of epsilon to a loss."""

_EPSILON_RAMP_FRACTION = 0.3
"""The fraction of training over which epsilon ramps up, to avoid collapse to a constant output."""


@dataclass(frozen=True)
class TrainingSchedule:
    epochs: int
    batch_size: int
    learning_rate: float


def train_parameters(
    parameters: Iterable[nn.Parameter],
    objective: Objective,
    levels: Tensor,
    labels: Tensor,
    schedule: TrainingSchedule,
) -> Iterator[tuple[float, float]]:
    """Minimize `objective` with AdamW. `levels` is Nx3xHxW uint8.

    Yields:
        The completed fraction of training and the loss, after each step.

    Raises:
        ValueError: The loss is not finite.
    """
    parameter_list = list(parameters)
    device, batch_count = parameter_list[0].device, math.ceil(len(labels) / schedule.batch_size)
    steps = schedule.epochs * batch_count
    optimizer = torch.optim.AdamW(parameter_list, schedule.learning_rate)
    for step in range(steps):
        if step % batch_count == 0:  # Equal splits: batch normalization fails on a batch of one.
            order = torch.randperm(len(labels)).tensor_split(batch_count)
        batch_indexes, progress = order[step % batch_count], (step + 1) / steps
        rate_factor = min(10 * progress, 1) * (1 + math.cos(math.pi * step / steps)) / 2
        optimizer.param_groups[0]["lr"] = schedule.learning_rate * rate_factor
        images = levels[batch_indexes].to(device) / 255
        loss = objective(
            images, labels[batch_indexes].to(device), min(progress / _EPSILON_RAMP_FRACTION, 1)
        )
        if not loss.isfinite():
            raise ValueError(
                f"the loss is not finite at step {step}; "
                f"lower the learning rate ({schedule.learning_rate:g})"
            )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield progress, float(loss.detach())


def build_adversarial_objective(
    network: nn.Module, epsilon: float, steps: int, clean_weight: float
) -> Objective:
    """Return an objective: the weighted sum of the losses on clean and adversarial images.

    Args:
        network: The network to train.
        epsilon: The L-infinity bound of the attack.
        steps: The number of PGD steps. 0 selects FGSM with a random start.
        clean_weight: The weight of the clean loss, in 0..1. 0 is robust optimization.
    """

    def compute_loss(images: Tensor, labels: Tensor, epsilon_fraction: float) -> Tensor:
        bound, target = epsilon * epsilon_fraction, AttackTarget(network.eval())
        weighted_batches = [(images, clean_weight)] if clean_weight else []
        if clean_weight < 1:
            if steps:
                attacked = run_pgd(target, images, labels, bound, steps)
            else:
                # The random start prevents label leaking through the FGSM step.
                start = images + bound * (2 * torch.rand_like(images) - 1)
                attacked = run_fgsm(target, start, labels, 1.25 * bound)
                attacked = attacked.clamp(images - bound, images + bound)
            weighted_batches.append((attacked, 1 - clean_weight))
        inputs = torch.cat([batch for batch, _ in weighted_batches])
        logits = network.train()(inputs).split(len(labels))
        network.eval()
        losses = [
            weight * cross_entropy(batch_logits, labels)
            for batch_logits, (_, weight) in zip(logits, weighted_batches, strict=True)
        ]
        return torch.stack(losses).sum()

    return compute_loss
