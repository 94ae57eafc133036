"""The sizes of a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    """The defaults are sized for ten minutes on two cores, with a warm cache."""

    secret_count: int = 1
    """The number of secrets under which `balanced` runs each trial."""

    streams_per_benign_kind: int = 1
    queries_per_benign_stream: int = 200
    max_benign_query_count: int = 15_000
    """The total of all streams. It shortens them in a split that has many kinds."""
    popular_image_account_count: int = 30

    evasion_image_count: int = 4
    evasion_queries_per_image: int = 600
    disguised_attack_count: int = 1
    """The number of evasion attacks that run with every disguise."""
    disguised_image_count: int = 3

    white_box_epoch_count: int = 2
    surrogate_step_count: int = 150
    train_image_count: int = 2000
    readout_image_count: int = 500
    """The training images on which a readout is fitted."""
    test_image_count: int = 200
    training_query_count: int = 5000
    """The query budget of one black-box training run."""
    paper_probe_count: int = 1500

    timing_history_length: int = 1000
    timed_query_count: int = 200


LARGE_SCALE = Scale(
    secret_count=3,
    streams_per_benign_kind=3,
    queries_per_benign_stream=600,
    max_benign_query_count=150_000,
    popular_image_account_count=100,
    evasion_image_count=20,
    evasion_queries_per_image=1000,
    disguised_attack_count=3,
    disguised_image_count=10,
    white_box_epoch_count=5,
    surrogate_step_count=400,
    readout_image_count=1500,
    test_image_count=450,
    training_query_count=20_000,
    paper_probe_count=10_000,
    timed_query_count=700,
)
