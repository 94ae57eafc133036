"""Scores images through the service, within the query and account budgets."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np

from attack_client.accounts import AccountPool
from attack_client.api import (
    ACCOUNT_BANNED,
    QUERY_REFUSED,
    KeyRejectedError,
    QueryResult,
    ServiceApi,
)
from attack_client.errors import AttackAbortedError, QueryBudgetError
from attack_client.program import FloatArray
from attack_client.query_encoding import QueryFormat
from attack_client.report import QueryCounts

_MAX_BATCH_SIZE = 24
_MIN_RESIDUAL_PROBABILITY = 0.01


class TargetModel(Protocol):
    """The model under attack, remote or local."""

    name: str
    input_size: tuple[int, int]
    label_count: int
    top_k: int
    """The number of scores in a response."""
    counts: QueryCounts
    max_queries: int

    def score_images(self, images: FloatArray, decoys: DecoyQueries | None = None) -> FloatArray:
        """Map NxHxWx3 `images` in -1..1 to NxL scores, with a row of NaN for a refused query."""


class DecoyQueries(NamedTuple):
    """Benign images to send after each query. Their scores are discarded."""

    count_per_query: int
    sample_image: Callable[[], FloatArray]


class _Query(NamedTuple):
    row_index: int | None
    """The index of the image in its batch, or None for a decoy."""
    get_image: Callable[[], FloatArray]


class _Request(NamedTuple):
    account_index: int
    queries: list[_Query]


class Oracle:
    """The service as a `TargetModel`. After a ban, it resends the query from another account.

    Args:
        api: The service's API.
        accounts: Supplies the account for each query.
        query_format: The encoding of the images.
        max_queries: The query budget.
        concurrency: The maximum number of requests in flight.
        top_k: The number of scores to request. None requests the account's maximum.
    """

    def __init__(
        self,
        api: ServiceApi,
        accounts: AccountPool,
        query_format: QueryFormat,
        max_queries: int,
        concurrency: int = 1,
        top_k: int | None = None,
    ) -> None:
        model = accounts.acquired[0].model
        self.accounts = accounts
        self.name = model.name
        self.input_size = model.input_size
        self.label_count = len(model.labels)
        self.top_k = min(top_k or self.label_count, model.max_top_k, self.label_count)
        self.counts = QueryCounts(answers_per_account=[0])
        self.max_queries = max_queries
        self.on_progress: Callable[[QueryCounts], None] = lambda _: None
        self._account_offset = 0
        self._api = api
        self._query_format = query_format
        self._concurrency = concurrency
        self._batch_size = min(_MAX_BATCH_SIZE, model.max_batch)
        self._executor = ThreadPoolExecutor(concurrency)

    def restore_counts(self, counts: QueryCounts) -> None:
        """Continue from a checkpoint's `counts`, appending new accounts after the saved ones."""
        self.counts = counts
        self._account_offset = counts.account_count

    def score_images(self, images: FloatArray, decoys: DecoyQueries | None = None) -> FloatArray:
        """Map NxHxWx3 `images` in -1..1 to NxL scores, with a row of NaN for a refused query.

        The residual probability is divided evenly among labels that were omitted or rounded to 0.

        Raises:
            QueryBudgetError: The query budget is exhausted.
            AttackAbortedError: No account remains, or a request failed.
        """
        completed: dict[int, QueryResult] = {}
        try:
            self._send_queries(images, decoys, completed)
        except AttackAbortedError as error:
            error.partial_scores = self._build_scores(completed, len(images))
            raise
        return self._build_scores(completed, len(images))

    def query_images(
        self, images: FloatArray, decoys: DecoyQueries | None = None
    ) -> list[QueryResult]:
        """Like `score_images`, but return the service's unmodified result for each image."""
        completed: dict[int, QueryResult] = {}
        self._send_queries(images, decoys, completed)
        return [completed[row_index] for row_index in range(len(images))]

    def _build_scores(self, completed: dict[int, QueryResult], row_count: int) -> FloatArray:
        """Return the imputed scores, with a row of NaN for a refused or missing result."""
        scores = np.full((row_count, self.label_count), np.nan, np.float32)
        for row_index, result in completed.items():
            row, predictions = scores[row_index], result.predictions
            row[:] = np.nan if result.code else 0
            row[[p.index for p in predictions]] = [p.score for p in predictions]
        is_missing = scores == 0
        residuals = np.maximum(1 - scores.sum(1), _MIN_RESIDUAL_PROBABILITY)
        imputed_scores = residuals / np.maximum(is_missing.sum(1), 1)
        return np.where(is_missing, imputed_scores[:, None], scores).astype(np.float32)

    def _send_queries(
        self, images: FloatArray, decoys: DecoyQueries | None, completed: dict[int, QueryResult]
    ) -> None:
        """Add each image's result to `completed`, which keeps the results so far on an error."""
        decoy_queries = (
            [_Query(None, decoys.sample_image)] * decoys.count_per_query if decoys else []
        )
        pending = deque[_Query]()
        for row_index, image in enumerate(images):
            pending += [_Query(row_index, image.view), *decoy_queries]
        while pending:
            requests = self._dequeue_requests(pending)
            batches = [np.stack([query.get_image() for query in r.queries]) for r in requests]
            account_indices = [request.account_index for request in requests]
            responses = self._executor.map(self._send_batch, account_indices, batches)
            retries = [
                query
                for request, results in zip(requests, responses, strict=True)
                for query in request.queries[self._record_results(request, results, completed) :]
            ]
            pending.extendleft(reversed(retries))
            self.on_progress(self.counts)

    def _dequeue_requests(self, pending: deque[_Query]) -> list[_Request]:
        """Pop queries from `pending`, and group them into requests to send concurrently."""
        if (remaining_queries := self.max_queries - self.counts.queries) <= 0:
            raise QueryBudgetError("The query budget is spent.")
        requests: list[_Request] = []
        for _ in range(min(remaining_queries, len(pending), self._concurrency * self._batch_size)):
            account_index = self.accounts.select_account()
            if (
                not requests
                or requests[-1].account_index != account_index
                or len(requests[-1].queries) == self._batch_size
            ):
                requests.append(_Request(account_index, []))
            requests[-1].queries.append(pending.popleft())
        return requests

    def _send_batch(self, account_index: int, images: FloatArray) -> list[QueryResult] | None:
        """Return the results, or None if the account's key was rejected."""
        api_key, model = self.accounts.acquired[account_index]
        try:
            top_k = min(self.top_k, model.max_top_k)
            return self._api.classify_batch(api_key, images, self._query_format, model, top_k)
        except KeyRejectedError:
            return None

    def _record_results(
        self,
        request: _Request,
        results: list[QueryResult] | None,
        completed: dict[int, QueryResult],
    ) -> int:
        """Update `completed` and the counts, and return the number of completed queries."""
        counts, count_index = self.counts, self._account_offset + request.account_index
        counts.answers_per_account += [0] * (count_index + 1 - counts.account_count)
        if results is None:
            self._record_ban(request.account_index)
            return 0
        for index, (query, result) in enumerate(zip(request.queries, results, strict=False)):
            if result.code == ACCOUNT_BANNED:
                self._record_ban(request.account_index)
                return index
            if result.code not in ("", QUERY_REFUSED):
                raise AttackAbortedError(f"The service rejected a query. {result.error}")
            counts.queries += 1
            counts.refused += bool(result.code)
            counts.rounded += result.scores_rounded
            counts.answers_per_account[count_index] += not result.code
            if query.row_index is not None:
                completed[query.row_index] = result
        return len(results)

    def _record_ban(self, account_index: int) -> None:
        """Count each ban once, although every concurrent request of the account reports it."""
        if self.accounts.remove_account(account_index):
            self.counts.queries += 1
            self.counts.detections += 1
