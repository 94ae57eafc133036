"""The benchmark's rows, one module per group."""

from benchmarks.outcomes.rows.benign_streams import BENIGN_STREAMS
from benchmarks.outcomes.rows.evasion import DISGUISED_EVASION, EVASION
from benchmarks.outcomes.rows.paper_attack import PAPER_ATTACK
from benchmarks.outcomes.rows.popular_images import POPULAR_IMAGES
from benchmarks.outcomes.rows.reprogramming import BLACK_BOX_TRAINING, PROGRAMS_IN_USE, READOUTS
from benchmarks.outcomes.rows.timing import TIMING

ROW_GROUPS = (
    BLACK_BOX_TRAINING,
    PROGRAMS_IN_USE,
    READOUTS,
    PAPER_ATTACK,
    EVASION,
    DISGUISED_EVASION,
    POPULAR_IMAGES,
    BENIGN_STREAMS,
    TIMING,
)
"""In the order of the summary. Jobs start in this order too, so the longest come first."""
