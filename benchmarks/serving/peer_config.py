"""The configuration of a peer server, shared by the benchmark and the peer's process."""

from typing import NamedTuple


class PeerConfig(NamedTuple):
    framework: str
    """LitServe or mosec."""
    worker_count: int
    thread_count: int
    """Threads per worker."""
    batch_size: int
    engine: str = "torch"

    def __str__(self) -> str:
        return (
            f"{self.framework} on {self.engine}, "
            f"{self.worker_count} x {self.thread_count} threads, batch {self.batch_size}"
        )
