"""White-box attacks bounded by `epsilon` in the L-infinity norm."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from defense.hardening import Network

Loss = Callable[[Tensor, Tensor], Tensor]
"""Maps logits and labels to the per-image loss that the attack maximizes."""

_CONFIDENCE_SIGMAS = 3.0
"""The standard deviations by which the mean margin must be negative to count as misclassified."""


def compute_margin(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the true class's logit minus the highest other logit."""
    other_logits = logits.scatter(1, labels[:, None], -torch.inf)
    return logits.gather(1, labels[:, None])[:, 0] - other_logits.amax(1)


def compute_log_odds_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return a loss that is monotonic in the cross-entropy but does not saturate in float32."""
    other_logits = logits.scatter(1, labels[:, None], -torch.inf)
    return other_logits.logsumexp(1) - logits.gather(1, labels[:, None])[:, 0]


def compute_margin_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the negated margin."""
    return -compute_margin(logits, labels)


@dataclass(frozen=True)
class AttackTarget:
    """The network under attack."""

    network: Network
    eot_samples: int = 1
    """Forward passes averaged for a randomized network (expectation over transformation)."""

    def compute_margins(self, images: Tensor, labels: Tensor) -> Tensor:
        """Return the margins, with shape `eot_samples` x images."""
        with torch.no_grad():
            return torch.stack(
                [compute_margin(self.network(images), labels) for _ in range(self.eot_samples)]
            )

    def compute_gradient(self, images: Tensor, labels: Tensor, loss: Loss) -> tuple[Tensor, Tensor]:
        """Return the mean gradient of `loss` with respect to `images`, and the margins."""
        images = images.detach().requires_grad_()
        gradient_sum, samples = torch.zeros_like(images), []
        for _ in range(self.eot_samples):
            logits = self.network(images)
            gradient_sum += torch.autograd.grad(loss(logits, labels).sum(), images)[0]
            samples.append(compute_margin(logits.detach(), labels))
        return gradient_sum.nan_to_num() / self.eot_samples, torch.stack(samples)


def is_misclassified(margins: Tensor) -> Tensor:
    """Return, per image, whether the samples in `margins` are negative with high confidence."""
    return margins.mean(0) + _CONFIDENCE_SIGMAS * margins.std(0, correction=0) < 0


def run_fgsm(target: AttackTarget, images: Tensor, labels: Tensor, epsilon: float) -> Tensor:
    """Return `images` after one step of the fast gradient sign method."""
    gradient = target.compute_gradient(images, labels, compute_log_odds_loss)[0]
    return (images + epsilon * gradient.sign()).clamp(0, 1)


def run_pgd(
    target: AttackTarget,
    images: Tensor,
    labels: Tensor,
    epsilon: float,
    steps: int,
    loss: Loss = compute_log_odds_loss,
    stop_early: bool = False,
) -> Tensor:
    """Run projected gradient descent from a random start.

    The step size decays from `epsilon` to 0 on a cosine schedule, so it needs no tuning. With
    `stop_early`, an image is no longer updated once it is misclassified.

    Returns:
        Each image's iterate with the lowest margin.
    """
    lower, upper = _compute_bounds(images, epsilon)
    current = (images + epsilon * (2 * torch.rand_like(images) - 1)).clamp(lower, upper)
    best, min_margins = current.clone(), torch.full((len(images),), torch.inf, device=images.device)
    active = torch.arange(len(images), device=images.device)

    def update_best(margins: Tensor) -> None:
        improved = active[margins.mean(0) < min_margins[active]]
        min_margins[active] = torch.minimum(min_margins[active], margins.mean(0))
        best[improved] = current[improved]

    for step in range(steps):
        gradient, margins = target.compute_gradient(current[active], labels[active], loss)
        update_best(margins)
        step_size = epsilon * (1 + math.cos(math.pi * step / steps)) / 2
        current[active] = (current[active] + step_size * gradient.sign()).clamp(
            lower[active], upper[active]
        )
        if stop_early and not len(active := active[~is_misclassified(margins)]):
            return best
    update_best(target.compute_margins(current[active], labels[active]))
    return best


def run_carlini_wagner(
    target: AttackTarget, images: Tensor, labels: Tensor, epsilon: float, steps: int
) -> Tensor:
    """Run the Carlini-Wagner L2 attack within the `epsilon` box.

    The margin's weight increases while an image is classified correctly and decreases otherwise,
    which replaces the binary search over several runs.

    Returns:
        Each image's closest misclassified iterate, or if none exists, the one with the lowest
        margin.
    """
    lower, upper = _compute_bounds(images, epsilon)
    span = (upper - lower).clamp(min=1e-12)
    tanh_variables = ((images - lower) / span * 2 - 1).clamp(-0.9, 0.9).atanh().requires_grad_()
    optimizer = torch.optim.Adam([tanh_variables], 0.3)
    best, best_cost = images.clone(), torch.full((len(images),), torch.inf, device=images.device)
    weight = torch.full_like(best_cost, 10 * epsilon)
    max_distance = images[0].numel() * epsilon**2
    for _ in range(steps):
        current = (lower + span * (tanh_variables.tanh() + 1) / 2).clamp(lower, upper)
        gradient, margins = target.compute_gradient(current, labels, compute_margin_loss)
        distance = (current - images).square().flatten(1).sum(1)
        misclassified = is_misclassified(margins)
        with torch.no_grad():
            cost = torch.where(
                misclassified, distance, max_distance + 1 + margins.mean(0).sigmoid()
            )
            best[cost < best_cost] = current[cost < best_cost]
            best_cost = torch.minimum(best_cost, cost)
            weight = (weight * torch.where(misclassified, 0.7, 2.0)).clamp(1e-6, 1e6)
        optimizer.zero_grad()
        margin_term = (gradient * current).flatten(1).sum(1) * ~misclassified
        (distance / weight - margin_term).sum().backward()
        optimizer.step()
    return best


def _compute_bounds(images: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    return (images - epsilon).clamp(min=0), (images + epsilon).clamp(max=1)
