"""Many customers send the same images, while an attacker may try to get them banned."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.popular_traffic import (
    encode_customer_upload,
    sample_poisoning_probes,
    sample_popular_images,
)
from benchmarks.outcomes.results import Results, Row
from benchmarks.outcomes.row_group import RowGroup
from benchmarks.outcomes.rows.benign_streams import (
    BLOCKED_STREAMS,
    EXACT_FRACTION,
    send_benign_stream,
)
from benchmarks.outcomes.served_model import ServedModel
from benchmarks.outcomes.trial import Counts, Job, Measurement, ServiceFactory
from defense.features.pixels import Floats, Pixels

QUERIES_PER_CUSTOMER = 12
ATTACKER_ACCOUNTS_PER_CUSTOMER = 6


@dataclass(frozen=True)
class PopularImagesTrial:
    is_poisoned: bool
    """Whether new attacker accounts probe around the popular images before each customer."""

    def prepare_measurement(self, environment: Environment, model: ServedModel) -> Measurement:
        rng = environment.dataset.create_rng("popular images")
        images, resize = sample_popular_images(environment.dataset, rng), model.preprocessing.resize
        streams = [
            [
                model.decode_upload(encode_customer_upload(images[index], resize, rng))
                for index in rng.permutation(len(images))[:QUERIES_PER_CUSTOMER]
            ]
            for _ in range(environment.scale.popular_image_account_count)
        ]
        return partial(self._send_streams, environment, images, streams)

    def _send_streams(
        self,
        environment: Environment,
        images: list[Floats],
        streams: list[list[Pixels]],
        create_service: ServiceFactory,
    ) -> Counts:
        service, counts = create_service(), Counter[str]()
        rng = environment.dataset.create_rng("poisoning")
        for stream in streams:
            for _ in range(ATTACKER_ACCOUNTS_PER_CUSTOMER if self.is_poisoned else 0):
                probes = sample_poisoning_probes(images, rng)
                service.classify_uploads(service.create_account("attacker"), probes)
            counts += send_benign_stream(service, stream)
        return counts


def _list_jobs(environment: Environment) -> list[Job]:
    return [[PopularImagesTrial(is_poisoned=False), PopularImagesTrial(is_poisoned=True)]]


def _build_summary_rows(results: Results) -> Iterator[Row]:
    for trial in results.list_trials(PopularImagesTrial):
        traffic = "popular images, poisoned" if trial.is_poisoned else "popular images"
        account_count = results.sum_counts([trial])["streams"]
        yield [
            f"Accounts banned or refused, of {account_count}: {traffic}",
            *results.format_cells([trial], BLOCKED_STREAMS),
        ]
        yield [f"Exact responses: {traffic}", *results.format_cells([trial], EXACT_FRACTION)]


POPULAR_IMAGES = RowGroup("popular", _list_jobs, _build_summary_rows)
