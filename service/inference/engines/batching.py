"""The GPU engine, which combines concurrent requests into dynamic batches."""

from defense.features.pixels import Floats, Pixels
from defense.runtime.batching import MAX_BATCH_SIZE, DynamicBatcher
from service.inference.engines.eager import EagerEngine


class BatchingEngine:
    def __init__(self, engine: EagerEngine) -> None:
        max_batch_size = MAX_BATCH_SIZE if engine.supports_batching else 1
        self.name = engine.name
        self.extra_thread_count = 2 * max_batch_size
        self._batcher = DynamicBatcher(engine.compute_batch_outputs, max_batch_size)

    def compute_outputs(self, image: Pixels, in_flight_count: int = 1) -> Floats:
        return self._batcher(image)
