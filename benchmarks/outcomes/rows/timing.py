"""The time and the memory that each defense adds to a query."""

import time
import tracemalloc
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from attack_client.api import ACCOUNT_BANNED
from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.in_process_service import InProcessService
from benchmarks.outcomes.results import Metric, Results, Row, create_ratio_metric
from benchmarks.outcomes.row_group import RowGroup
from benchmarks.outcomes.served_model import ServedModel
from benchmarks.outcomes.trial import Counts, Job, Measurement, ServiceFactory
from defense.features.pixels import Pixels

_WARM_UP_QUERY_COUNT = 5


@dataclass(frozen=True)
class TimingTrial:
    """One account sends distinct photos.

    Their scores are memoized beforehand, so the time includes only the extra inferences that a
    defense requests.
    """

    history_length: int
    timed_query_count: int

    def prepare_measurement(self, environment: Environment, model: ServedModel) -> Measurement:
        dataset = environment.dataset
        files = [*dataset.list_files("photos"), *dataset.list_files("objects")]
        image_count = self.history_length + self.timed_query_count
        indices = dataset.create_rng("timing").permutation(len(files))[:image_count]
        images = [model.decode_upload(files[index].read_bytes()) for index in indices]
        start_time = time.perf_counter_ns()
        for image in images:
            model.compute_scores(image)
        model_microseconds = (time.perf_counter_ns() - start_time) // 1000 // len(images)
        return partial(self._measure_costs, images, model_microseconds)

    def _measure_costs(
        self, images: list[Pixels], model_microseconds: int, create_service: ServiceFactory
    ) -> Counts:
        history, timed_images = images[: self.history_length], images[self.history_length :]
        # Lazy imports and buffers must not count as history.
        _Customer(create_service()).send_images(history[:_WARM_UP_QUERY_COUNT])
        customer = _Customer(create_service())
        tracemalloc.start()
        customer.send_images(history)
        retained_bytes = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        start_time = time.perf_counter_ns()
        customer.send_images(timed_images)
        return Counter(
            microseconds=(time.perf_counter_ns() - start_time) // 1000,
            timed_queries=len(timed_images),
            model_microseconds=model_microseconds,
            retained_bytes=retained_bytes,
            stored_queries=len(history),
        )


class _Customer:
    """Signs up again after a ban, so that every query reaches the detector."""

    def __init__(self, service: InProcessService) -> None:
        self._service = service
        self._api_key = service.create_account("customer")

    def send_images(self, images: Iterable[Pixels]) -> None:
        for image in images:
            [result] = self._service.classify_uploads(self._api_key, [image])
            if result.code == ACCOUNT_BANNED:
                self._api_key = self._service.create_account("customer")


def _build_summary_rows(results: Results) -> Iterator[Row]:
    trials = results.list_trials(TimingTrial)
    counts = results.sum_counts(trials)
    time_metric = Metric(lambda c: c["microseconds"] / c["timed_queries"] / 1000, "{:.2f}")
    yield [
        f"Milliseconds per query after {counts['stored_queries']:,} photos, beyond the model's "
        f"{counts['model_microseconds'] / 1000:.1f}",
        *results.format_cells(trials, time_metric),
    ]
    memory_metric = create_ratio_metric("retained_bytes", "stored_queries", "{:,.0f}")
    yield ["Bytes of process memory per query", *results.format_cells(trials, memory_metric)]


def _list_jobs(environment: Environment) -> list[Job]:
    scale = environment.scale
    return [[TimingTrial(scale.timing_history_length, scale.timed_query_count)]]


TIMING = RowGroup("timing", _list_jobs, _build_summary_rows, measures_time=True)
