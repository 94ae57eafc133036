"""The interface that every inference engine implements."""

from typing import Protocol

from defense.features.pixels import Floats, Pixels


class Engine(Protocol):
    name: str
    extra_thread_count: int
    """The calling threads, in addition to one per core, that are needed to saturate the engine."""

    def compute_outputs(self, image: Pixels, in_flight_count: int = 1) -> Floats:
        """Return the model's raw outputs, one per label. This method is thread-safe.

        Args:
            image: HxWx3 at the model's input size, as uint8 or as float32 in 0..1.
            in_flight_count: The number of images being processed, including this one.
        """
