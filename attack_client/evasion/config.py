"""The parameters of an evasion attack."""

from dataclasses import dataclass

from attack_client.errors import AttackError
from attack_client.evasion.flag_strategy import FlagStrategy
from attack_client.query_encoding import QueryFormat


@dataclass(frozen=True)
class EvasionConfig:
    """`query_format`, `rotation_interval` and `top_k` apply in `ServiceConnection.create_oracle`.

    Raises:
        AttackError: `epsilon` is below one level, so no 8-bit query could differ from the original.
    """

    attack: str
    """A key of `ATTACKS`."""
    epsilon: float = 8
    """The L-infinity bound, in 8-bit levels."""
    max_queries_per_image: int = 600
    """Excludes decoys, benign queries and queries that trigger a ban; the oracle bounds those."""
    query_format: QueryFormat = QueryFormat.UINT8
    rotation_interval: int = 0
    noise_rms: float = 0
    """Of Gaussian noise that disguises each probe, in 8-bit levels."""
    decoys_per_probe: int = 0
    flag_strategy: FlagStrategy = FlagStrategy.IGNORE
    seed: int = 0
    top_k: int | None = None
    initial_pause_seconds: int = 60
    max_pause_seconds_per_image: int = 86_400
    initial_benign_queries: int = 50
    max_benign_queries_per_image: int = 1200

    def __post_init__(self) -> None:
        if not 1 <= self.epsilon <= 255:
            raise AttackError(f"Expected an epsilon from 1 to 255 levels, got {self.epsilon}.")
