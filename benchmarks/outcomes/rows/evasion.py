"""Evasion attacks. Each image is attacked on a new service, with its own budget of accounts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attack_client.evasion.runner import EvasionConfig, FlagStrategy, run_evasion
from benchmarks.outcomes.attacker import count_attack_costs, create_oracle, format_account_count
from benchmarks.outcomes.dataset import Dataset, Split
from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.results import Results, Row, create_count_metric
from benchmarks.outcomes.row_group import RowGroup
from benchmarks.outcomes.served_model import ServedModel
from benchmarks.outcomes.trial import Counts, Job, Measurement, ServiceFactory

ATTACKS_BY_SPLIT = {
    Split.DEVELOPMENT: (
        *("square", "nes", "simba-dct"),
        *("simba-pixels", "nes-one-sided", "hop-skip-jump"),
    ),
    Split.HELD_OUT: ("sign-hunter", "tile-search", "bandits", "nes-tiles", "nes-gray", "rays"),
}
"""The first `Scale.disguised_attack_count` attacks of a split also run with each disguise."""
DISGUISES: dict[str, dict[str, Any]] = {
    "noise": {"noise_rms": 2.0},
    "decoys": {"decoys_per_probe": 1},
    **{
        strategy.value: {"flag_strategy": strategy}
        for strategy in FlagStrategy
        if strategy is not FlagStrategy.IGNORE
    },
}
"""The fields of `EvasionConfig` that each disguise overrides."""
ACCOUNT_COUNTS = (1, 20)
_SIT_OUT_QUERIES_PER_PROBE = 2
_SUCCESSES = create_count_metric("successes")


@dataclass(frozen=True)
class EvasionTrial:
    attack: str
    image_index: int
    account_count: int
    """The accounts are used round-robin."""
    disguise: str | None = None

    def prepare_measurement(self, environment: Environment, model: ServedModel) -> Measurement:
        dataset, max_queries = environment.dataset, environment.scale.evasion_queries_per_image
        images = _generate_correctly_classified_images(dataset, model, self.attack)
        config = EvasionConfig(
            self.attack,
            max_queries_per_image=max_queries,
            max_benign_queries_per_image=_SIT_OUT_QUERIES_PER_PROBE * max_queries,
            rotation_interval=1,
            seed=int(dataset.create_rng(f"{self.attack} {self.image_index}").integers(1 << 32)),
        )
        if self.disguise:
            config = replace(config, **DISGUISES[self.disguise])
        return partial(self._attack_image, config, next(islice(images, self.image_index, None)))

    def _attack_image(
        self, config: EvasionConfig, image: NDArray[np.uint8], create_service: ServiceFactory
    ) -> Counts:
        service = create_service()
        oracle = create_oracle(service, config, self.account_count)
        report = run_evasion(config, oracle, image[None], sleep=service.clock.advance)
        return count_attack_costs(oracle) + Counter(successes=report.success_count)


def _generate_correctly_classified_images(
    dataset: Dataset, model: ServedModel, attack: str
) -> Iterator[NDArray[np.uint8]]:
    """Yield photos in an order that depends on `attack`, so that the total covers more photos."""
    wnids = (dataset.directory / "photos" / "wnids.txt").read_text("utf-8").split()
    files = dataset.list_files("photos")
    for index in dataset.create_rng(f"{attack} photos").permutation(len(files)):
        image = np.asarray(model.decode_upload(files[index].read_bytes()), np.uint8)
        if wnids[model.compute_scores(image).argmax()] == files[index].parent.name:
            yield image


def _list_jobs(is_disguised: bool, environment: Environment) -> list[Job]:
    scale, attacks = environment.scale, ATTACKS_BY_SPLIT[environment.dataset.split]
    disguises: Iterable[str | None] = DISGUISES if is_disguised else [None]
    image_count = scale.disguised_image_count if is_disguised else scale.evasion_image_count
    return [
        [
            EvasionTrial(attack, image_index, account_count, disguise)
            for disguise, account_count in product(disguises, ACCOUNT_COUNTS)
        ]
        for attack in (attacks[: scale.disguised_attack_count] if is_disguised else attacks)
        for image_index in range(image_count)
    ]


def _select_trials(is_disguised: bool, results: Results) -> Sequence[EvasionTrial]:
    return [t for t in results.list_trials(EvasionTrial) if bool(t.disguise) == is_disguised]


def _build_summary_rows(is_disguised: bool, results: Results) -> Iterator[Row]:
    trials = _select_trials(is_disguised, results)
    name = "Disguised evasion" if is_disguised else "Evasion"
    for account_count in ACCOUNT_COUNTS:
        selected = [trial for trial in trials if trial.account_count == account_count]
        yield [
            f"{name} successes, of {len(selected)}: {format_account_count(account_count)}",
            *results.format_cells(selected, _SUCCESSES),
        ]


def _build_detail_rows(is_disguised: bool, results: Results) -> Iterator[Row]:
    trials = _select_trials(is_disguised, results)
    for first_trial in (trial for trial in trials if trial.image_index == 0):
        selected = [trial for trial in trials if replace(trial, image_index=0) == first_trial]
        yield [
            ", ".join(filter(None, (first_trial.attack, first_trial.disguise))),
            str(first_trial.account_count),
            str(len(selected)),
            *results.format_cells_with_bans(selected, _SUCCESSES),
        ]


def _create_row_group(name: str, is_disguised: bool) -> RowGroup:
    return RowGroup(
        name,
        partial(_list_jobs, is_disguised),
        partial(_build_summary_rows, is_disguised),
        ("Successes (bans)", "Accounts per image", "Images"),
        partial(_build_detail_rows, is_disguised),
    )


EVASION = _create_row_group("evasion", is_disguised=False)
DISGUISED_EVASION = _create_row_group("disguises", is_disguised=True)
