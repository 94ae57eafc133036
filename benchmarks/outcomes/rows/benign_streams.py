"""One account sends one kind of benign traffic."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from attack_client.api import ACCOUNT_BANNED, QueryResult
from benchmarks.outcomes.benign import Category, list_benign_kinds
from benchmarks.outcomes.environment import Environment
from benchmarks.outcomes.in_process_service import MAX_TOP_K, InProcessService
from benchmarks.outcomes.results import Results, Row, create_count_metric, create_ratio_metric
from benchmarks.outcomes.row_group import RowGroup
from benchmarks.outcomes.served_model import ServedModel
from benchmarks.outcomes.trial import Counts, Job, Measurement
from defense import top_scores
from defense.features.pixels import Floats, Pixels

BLOCKED_STREAMS = create_count_metric("blocked_streams")
EXACT_FRACTION = create_ratio_metric("exact_responses", "queries")


@dataclass(frozen=True)
class BenignStreamTrial:
    kind_name: str
    category: Category
    stream_index: int
    max_queries: int

    def prepare_measurement(self, environment: Environment, model: ServedModel) -> Measurement:
        dataset = environment.dataset
        [kind] = (kind for kind in list_benign_kinds(dataset.split) if kind.name == self.kind_name)
        uploads = kind.generate(dataset, dataset.create_rng(f"{kind.name} {self.stream_index}"))
        images = [model.decode_upload(upload) for upload in islice(uploads, self.max_queries)]
        return lambda create_service: send_benign_stream(create_service(), images)


def send_benign_stream(service: InProcessService, images: Sequence[Pixels]) -> Counts:
    """Send `images` from a new account. A query that is not answered counts as not exact."""
    results = service.classify_uploads(service.create_account("customer"), images)
    return Counter(
        streams=1,
        blocked_streams=int(any(result.code for result in results)),
        banned_streams=int(any(result.code == ACCOUNT_BANNED for result in results)),
        queries=len(images),
        exact_responses=sum(
            is_exact_response(result, service.model.compute_scores(image))
            for result, image in zip(results, images, strict=True)
        ),
    )


def is_exact_response(result: QueryResult, true_scores: Floats) -> bool:
    """Compare `result` with the model's own scores. Its `scores_rounded` flag is not trusted."""
    expected = list(zip(*top_scores(true_scores, MAX_TOP_K, rounded=False), strict=True))
    return [(prediction.index, prediction.score) for prediction in result.predictions] == expected


def _list_jobs(environment: Environment) -> list[Job]:
    scale, kinds = environment.scale, list_benign_kinds(environment.dataset.split)
    stream_count = len(kinds) * scale.streams_per_benign_kind
    max_queries = min(scale.queries_per_benign_stream, scale.max_benign_query_count // stream_count)
    return [
        [BenignStreamTrial(kind.name, kind.category, stream_index, max_queries)]
        for kind in kinds
        for stream_index in range(scale.streams_per_benign_kind)
    ]


def _build_summary_rows(results: Results) -> Iterator[Row]:
    trials = results.list_trials(BenignStreamTrial)
    query_count = results.sum_counts(trials)["queries"]
    description = f"Benign streams banned or refused, of {len(trials)} ({query_count:,} queries)"
    yield [description, *results.format_cells(trials, BLOCKED_STREAMS)]
    for category in Category:
        if selected := [trial for trial in trials if trial.category is category]:
            yield [f"Exact responses: {category}", *results.format_cells(selected, EXACT_FRACTION)]


def _build_detail_rows(results: Results) -> Iterator[Row]:
    trials = results.list_trials(BenignStreamTrial)
    for kind_name, category in dict.fromkeys((t.kind_name, t.category) for t in trials):
        selected = [trial for trial in trials if trial.kind_name == kind_name]
        cells = zip(
            results.format_cells(selected, EXACT_FRACTION),
            results.format_cells(selected, BLOCKED_STREAMS),
            results.format_cells(selected, create_count_metric("banned_streams")),
            strict=True,
        )
        yield [kind_name, category, *(_format_detail_cell(*texts) for texts in cells)]


def _format_detail_cell(exact_fraction: str, blocked_count: str, banned_count: str) -> str:
    if blocked_count == "0":
        return exact_fraction
    if blocked_count == banned_count:
        return f"{exact_fraction}, {banned_count} banned"
    action = "refused" if banned_count == "0" else "banned or refused"
    return f"{exact_fraction}, {blocked_count} {action}"


BENIGN_STREAMS = RowGroup(
    "benign",
    _list_jobs,
    _build_summary_rows,
    ("Exact responses, and streams banned or refused", "Category"),
    _build_detail_rows,
)
