"""Dynamic batching of concurrent calls, to increase GPU throughput."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

MAX_BATCH_SIZE = 32


class DynamicBatcher[Item, Result]:
    """Groups the items that arrive during one batch into the next, with no batching delay.

    All batches run on one thread, because CUDA libraries cache plans and workspaces per thread.

    Args:
        process_batch: Maps a list of items to one result per item, in order.
        max_batch_size: The maximum number of items per batch.
    """

    def __init__(
        self,
        process_batch: Callable[[list[Item]], Sequence[Result]],
        max_batch_size: int = MAX_BATCH_SIZE,
    ) -> None:
        self._process_batch = process_batch
        self._max_batch_size = max_batch_size
        self._queue = deque[tuple[Item, Future[Result]]]()
        self._executor = ThreadPoolExecutor(1, "batches")

    def __call__(self, item: Item) -> Result:
        """Block until `item` is processed. Return its result, or raise its batch's exception."""
        future = Future[Result]()
        self._queue.append((item, future))
        self._executor.submit(self._run_next_batch)
        return future.result()

    def _run_next_batch(self) -> None:
        batch = [self._queue.popleft() for _ in range(min(len(self._queue), self._max_batch_size))]
        try:
            results = self._process_batch([item for item, _ in batch]) if batch else ()
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
