"""Creates the configured gradient estimator, and sends its probes with the evasions applied."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from attack_client.attack_config import AttackConfig, Method, ProbeRegion
from attack_client.disguises import NOISE_TRIAL_QUERIES, QueryPerturbation, find_min_noise_rms
from attack_client.errors import AttackError
from attack_client.estimator import (
    AntitheticEstimator,
    GradientEstimator,
    OneSidedEstimator,
    Scorer,
)
from attack_client.oracle import DecoyQueries, Oracle, TargetModel
from attack_client.program import PIXEL_LEVEL, FloatArray, Frame
from attack_client.tasks import Samples, sample_decoy_image

if TYPE_CHECKING:
    from attack_client.local_model import LocalModel


def load_surrogate(config: AttackConfig, target: TargetModel) -> LocalModel | None:
    """Load the surrogate model, or return None if `config` specifies none.

    Raises:
        AttackError: The surrogate is required but unspecified, fails to load, or has a different
            label count than `target`.
    """
    if not config.surrogate_name:
        if config.surrogate_steps or config.guidance:
            raise AttackError("--surrogate-steps and --guidance require --surrogate.")
        return None
    from attack_client.local_model import LocalModel  # Deferred, because it imports torch.

    surrogate = LocalModel(config.surrogate_name)
    if surrogate.label_count != target.label_count:
        raise AttackError(
            f"Surrogate {surrogate.name} has {surrogate.label_count} labels, but the target model "
            f"has {target.label_count}."
        )
    return surrogate


def create_estimator(
    config: AttackConfig, frame: Frame, surrogate: LocalModel | None
) -> GradientEstimator:
    """Return the black-box estimator for `config.method`."""
    mask = frame.mask if config.probe_region is ProbeRegion.FRAME else np.ones_like(frame.mask)
    if config.method is Method.PAPER:
        return OneSidedEstimator(mask, config.direction_count, config.probe_rms)
    return AntitheticEstimator(
        mask,
        config.direction_count,
        config.probe_rms or 1.0,
        surrogate,
        config.guidance,
        config.pair_distinct_images,
    )


class _TrialCompleteError(Exception):
    """Exits a training step once a noise trial has sent its probes."""


class ProbeSender:
    """Sends probes to `target`, perturbed and interleaved with decoys cropped from `samples`."""

    def __init__(self, config: AttackConfig, target: TargetModel, samples: Samples) -> None:
        self.noise_rms = config.noise_rms
        self._config = config
        self._target = target
        self._samples = samples

    def create_scorer(self, step_index: int) -> Scorer:
        """Return a scorer that is seeded by `step_index`, and perturbs its queries in place."""
        config = self._config
        rng = np.random.default_rng([config.seed, 2, step_index])
        perturbation = QueryPerturbation(
            config.max_shift, config.max_brightness_change, self.noise_rms, config.bit_depth
        )
        sample_image = partial(sample_decoy_image, self._samples, self._target.input_size, rng)
        decoys = DecoyQueries(config.decoys_per_probe, sample_image)

        def score_probes(queries: FloatArray) -> FloatArray:
            if perturbation != QueryPerturbation():
                for query in queries:
                    image = perturbation.perturb_image((query + 1) / PIXEL_LEVEL, rng)
                    query[:] = image * PIXEL_LEVEL - 1
            return self._target.score_images(queries, decoys)

        return score_probes

    def search_noise_rms(self, run_step: Callable[[Scorer], object]) -> float:
        """Return the minimum noise RMS at which no probe is flagged, using an account per trial.

        Args:
            run_step: Runs one training step with the given scorer, which ends the step early.
        """
        counts = self._target.counts

        def send_trial_probes(queries: FloatArray) -> FloatArray:
            self.create_scorer(counts.queries)(queries[:NOISE_TRIAL_QUERIES])
            raise _TrialCompleteError

        def evades_detection(noise_rms: float) -> bool:
            if isinstance(self._target, Oracle):
                self._target.accounts.remove_acquired_accounts()
            self.noise_rms, initial_flagged_count = noise_rms, counts.flagged
            with suppress(_TrialCompleteError):
                run_step(send_trial_probes)
            return counts.flagged == initial_flagged_count

        return find_min_noise_rms(evades_detection)
