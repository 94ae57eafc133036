"""An evolutionary search for a few `TransformProgram`s that complement each other.

A response has only a few scores, but each program elicits different labels, so sending an image
with each of them reveals more. The fitness of a set of programs is how well a readout separates
the classes. Each set gets its own readout, so a candidate is free to change which labels respond.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from attack_client.attack_config import AttackConfig
from attack_client.estimator import Scorer
from attack_client.program import FloatArray
from attack_client.readout import measure_separability
from attack_client.tasks import Samples
from attack_client.trainer import score_samples
from attack_client.transform import PARAMETER_COUNT, TransformProgram, sample_parameters

_SCREENING_FRACTION = 1 / 3
"""Of the images, on which every candidate is scored first."""
_SCREENING_QUANTILE, _SCREENING_WINDOW = 0.8, 30
"""A candidate is scored on all images only if it reaches this quantile of the latest ones."""
_EXPLORATION_STEPS = 100
"""Over these steps, the probability of a random candidate falls from 1 to its minimum."""
_MIN_EXPLORATION_PROBABILITY = 0.4
_MUTATION_PROBABILITY = 0.3
_MUTATION_SCALES = (0.3, 0.6, 1.2)


class Candidate(NamedTuple):
    parameters: FloatArray
    scores: FloatArray
    """Of the first training images."""


@dataclass(frozen=True)
class SearchState:
    """The state needed to resume a search. Immutable, so SIGINT cannot leave a partial update."""

    initial_program: TransformProgram
    """The first candidate. All candidates share its fields."""
    image_count: int
    """The number of training images on which candidates are compared."""
    baseline_scores: FloatArray
    """The scores of the first training images with no program."""
    selected: tuple[Candidate, ...] = ()
    """The best set so far."""
    screening_fitnesses: tuple[float, ...] = ()
    """One per step."""

    @property
    def step_count(self) -> int:
        return len(self.screening_fitnesses)

    @property
    def programs(self) -> list[TransformProgram]:
        return [self.build_program(candidate.parameters) for candidate in self.selected]

    def build_program(self, parameters: FloatArray) -> TransformProgram:
        weights = self.initial_program.weights._replace(parameters=parameters)
        return replace(self.initial_program, weights=weights)


def stack_scores(candidates: tuple[Candidate, ...]) -> FloatArray:
    """Return the NxPxL scores of the N images that all P `candidates` have scored."""
    image_count = min(len(candidate.scores) for candidate in candidates)
    return np.stack([candidate.scores[:image_count] for candidate in candidates], 1)


def run_search_step(
    state: SearchState, scorer: Scorer, samples: Samples, top_k: int, config: AttackConfig
) -> SearchState:
    """Return the state after scoring one more candidate. Each step is seeded by its index."""
    rng = np.random.default_rng([config.seed, 3, state.step_count])
    program = state.build_program(parameters := _propose_parameters(state, rng))
    samples = samples[: state.image_count]
    screening_count = max(round(len(samples) * _SCREENING_FRACTION), 1)
    scores = score_samples(scorer, program, samples[:screening_count])
    fitness = measure_separability(scores, samples.labels[:screening_count], top_k)
    state = replace(state, screening_fitnesses=(*state.screening_fitnesses, fitness))
    min_fitness = np.quantile(state.screening_fitnesses[-_SCREENING_WINDOW:], _SCREENING_QUANTILE)
    if fitness < min_fitness and len(state.selected) == config.program_count:
        return state
    if len(remaining_samples := samples[screening_count:]):
        scores = np.concatenate([scores, score_samples(scorer, program, remaining_samples)])
    candidates = (*state.selected, Candidate(parameters, scores))
    selected = max(
        combinations(candidates, min(len(candidates), config.program_count)),
        key=lambda subset: measure_separability(
            stack_scores(subset)[: len(samples)], samples.labels, top_k
        ),
    )
    return replace(state, selected=selected)


def _propose_parameters(state: SearchState, rng: np.random.Generator) -> FloatArray:
    if not state.selected:
        return state.initial_program.weights.parameters
    exploration_probability = 1 - state.step_count / _EXPLORATION_STEPS
    if rng.random() < max(exploration_probability, _MIN_EXPLORATION_PROBABILITY):
        return sample_parameters(rng)
    parent = state.selected[rng.integers(len(state.selected))]
    mutation = rng.normal(0, rng.choice(_MUTATION_SCALES), PARAMETER_COUNT)
    is_mutated = rng.random(PARAMETER_COUNT) < _MUTATION_PROBABILITY
    return np.asarray(parent.parameters + mutation * is_mutated, np.float32)
