"""Measures the robust accuracy of defenses under non-adaptive and adaptive attacks."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

import torch
from torch import Tensor

from defense.hardening import Network
from defense.hardening.attacks import (
    AttackTarget,
    compute_margin_loss,
    is_misclassified,
    run_carlini_wagner,
    run_fgsm,
    run_pgd,
)
from defense.hardening.layers import DefenseLayers

_MAX_BATCH_VALUES = 8 * 3 * 224 * 224
_MIN_ACCURACY_GAP = 0.1
_TIMING_SAMPLES = 15


@dataclass(frozen=True)
class AuditResult:
    """The accuracies of one defense, as fractions, averaged over samples if it is randomized.

    The field names are the keys of `probewall audit-model --json`.
    """

    layers: str
    clean: float
    naive: dict[str, float]
    """Accuracy by attack name, for attacks computed on the undefended network."""
    adaptive: float
    """Accuracy under each image's strongest attack, computed through the defense."""
    unbounded: float
    """Accuracy under PGD with epsilon 1. It is 0 unless gradients are masked."""
    added_ms: float
    warnings: list[str]


@dataclass(frozen=True)
class RobustnessAudit:
    """Evaluates defenses of `network` under L-infinity attacks bounded by `epsilon`."""

    network: Network
    epsilon: float
    steps: int = 40
    eot_samples: int = 8

    def run(
        self, images: Tensor, labels: Tensor, defenses: Sequence[DefenseLayers]
    ) -> Iterator[AuditResult]:
        """Yield the result for the undefended network, then one for each of `defenses`."""
        undefended = AttackTarget(self.network)
        naive = {
            name: _map_batches(partial(attack, undefended), images, labels)
            for name, attack in (
                ("FGSM", partial(run_fgsm, epsilon=self.epsilon)),
                ("PGD", partial(run_pgd, epsilon=self.epsilon, steps=self.steps)),
                ("C&W", partial(run_carlini_wagner, epsilon=self.epsilon, steps=self.steps)),
            )
        }
        yield (baseline := self._evaluate_defense(DefenseLayers(), images, labels, naive, None))
        for layers in defenses:
            yield self._evaluate_defense(layers, images, labels, naive, baseline)

    def _evaluate_defense(
        self,
        layers: DefenseLayers,
        images: Tensor,
        labels: Tensor,
        naive_images: dict[str, Tensor],
        baseline: AuditResult | None,
    ) -> AuditResult:
        target = AttackTarget(
            layers.wrap_network(self.network), self.eot_samples if layers.is_random else 1
        )
        measure_accuracy = partial(_measure_accuracy, target, labels)

        def find_worst_case(attacks: list[Callable[..., Tensor]], *candidates: Tensor) -> Tensor:
            return _map_batches(partial(_find_worst_case, target, attacks), labels, *candidates)

        attacks: list[Callable[..., Tensor]] = [
            *_build_pgd_attacks(self.epsilon, self.steps),
            partial(run_fgsm, epsilon=self.epsilon),
            partial(run_carlini_wagner, epsilon=self.epsilon, steps=self.steps),
        ]
        adaptive_images = find_worst_case(attacks, images, *naive_images.values())
        adaptive = measure_accuracy(adaptive_images)
        unbounded = measure_accuracy(
            find_worst_case(_build_pgd_attacks(1.0, self.steps), adaptive_images)
        )
        naive = {name: measure_accuracy(batch) for name, batch in naive_images.items()}
        added_ms = (
            _measure_added_latency_ms(target.network, self.network, images) if baseline else 0.0
        )
        warnings = list(_detect_gradient_masking(naive, adaptive, unbounded, baseline))
        return AuditResult(
            layers.name, measure_accuracy(images), naive, adaptive, unbounded, added_ms, warnings
        )


def measure_pgd_accuracy(
    network: Network, images: Tensor, labels: Tensor, epsilon: float, steps: int
) -> tuple[float, float]:
    """Return the clean accuracy and the accuracy under PGD of a deterministic `network`."""
    target = AttackTarget(network)
    attacks = _build_pgd_attacks(epsilon, steps)
    attacked = _map_batches(partial(_find_worst_case, target, attacks), labels, images)
    return _measure_accuracy(target, labels, images), _measure_accuracy(target, labels, attacked)


def _build_pgd_attacks(epsilon: float, steps: int) -> list[Callable[..., Tensor]]:
    attack = partial(run_pgd, epsilon=epsilon, steps=steps, stop_early=True)
    return [attack, partial(attack, loss=compute_margin_loss)]


def _measure_accuracy(target: AttackTarget, labels: Tensor, images: Tensor) -> float:
    is_correct = _map_batches(lambda x, y: (target.compute_margins(x, y) > 0).T, images, labels)
    return float(is_correct.float().mean())


def _find_worst_case(
    target: AttackTarget,
    attacks: Sequence[Callable[..., Tensor]],
    labels: Tensor,
    *candidates: Tensor,
) -> Tensor:
    """Return each image's lowest-margin result among `candidates` and `attacks`.

    Attacks start from `candidates[0]`. An image is skipped once it is misclassified.
    """
    worst = candidates[0].clone()
    min_margins = torch.full((len(labels),), torch.inf, device=labels.device)
    active = torch.arange(len(labels), device=labels.device)
    sources: list[Tensor | Callable[..., Tensor]] = [*candidates, *attacks]
    for source in sources:
        attempt = (
            source(target, candidates[0][active], labels[active])
            if callable(source)
            else source[active]
        )
        margins = target.compute_margins(attempt, labels[active])
        improved = margins.mean(0) < min_margins[active]
        worst[active[improved]] = attempt[improved]
        min_margins[active[improved]] = margins.mean(0)[improved]
        if not len(active := active[~is_misclassified(margins)]):
            break
    return worst


def _detect_gradient_masking(
    naive: dict[str, float], adaptive: float, unbounded: float, baseline: AuditResult | None
) -> Iterator[str]:
    if baseline:
        name = max(naive, key=lambda attack: naive[attack] - baseline.naive[attack])
        naive_gain, adaptive_gain = naive[name] - baseline.naive[name], adaptive - baseline.adaptive
        if naive_gain >= _MIN_ACCURACY_GAP and adaptive_gain < naive_gain / 2:
            yield (
                f"Gradient masking: accuracy rises by {100 * naive_gain:.0f} percentage points "
                f"under non-adaptive {name}, but by {100 * adaptive_gain:.0f} under the adaptive "
                "attack."
            )
    elif naive["PGD"] - naive["FGSM"] >= _MIN_ACCURACY_GAP / 2:
        yield "Gradient masking: single-step FGSM lowers accuracy more than multi-step PGD."
    if unbounded >= max(adaptive / 2, _MIN_ACCURACY_GAP):
        yield (
            f"Gradient masking: accuracy is {unbounded:.0%} under an unbounded attack, so the "
            "adaptive accuracy is an overestimate."
        )


def _map_batches(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    batch_size = max(_MAX_BATCH_VALUES // max(tensor[0].numel() for tensor in tensors), 1)
    batches = zip(*(tensor.split(batch_size) for tensor in tensors), strict=True)
    return torch.cat([function(*batch) for batch in batches])


def _measure_added_latency_ms(defended: Network, undefended: Network, images: Tensor) -> float:
    """Return the median latency that the defense adds per image, from interleaved runs."""

    def measure_seconds(network: Network, image: Tensor) -> float:
        start_time = time.perf_counter()
        with torch.no_grad():
            network(image[None]).cpu()
        return time.perf_counter() - start_time

    sample = (images[index % len(images)] for index in range(_TIMING_SAMPLES))
    added_seconds = median(
        measure_seconds(defended, image) - measure_seconds(undefended, image) for image in sample
    )
    return max(1000 * added_seconds, 0.0)
