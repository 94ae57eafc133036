"""The parameters of an attack, and each method's defaults."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from attack_client.query_encoding import QueryFormat

_DEFAULT_PROBE_RMS = {QueryFormat.UINT8: 2.0, QueryFormat.PNG: 2.0, QueryFormat.JPEG: 6.0}
"""Used when the method sets no probe size, because quantization would erase the paper's."""
_PAPER_FRAME_WIDTH = 12


class Method(StrEnum):
    """How a program is trained. `PLAIN` only fits a label mapping and a readout."""

    SEARCH = "search"
    WHITE_BOX = "white-box"
    ANTITHETIC = "antithetic"
    PAPER = "paper"
    PLAIN = "plain"


class ProbeRegion(StrEnum):
    """The pixels that a probe perturbs, or that white-box training changes."""

    WHOLE = "whole"
    FRAME = "frame"


class MappingStrategy(StrEnum):
    """How the model's labels are assigned to the task's classes."""

    FITTED = "fitted"
    SCORE = "score"
    ORDER = "order"


@dataclass(frozen=True)
class AttackConfig:
    """The parameters of one attack, with the defaults of the antithetic method.

    Each field corresponds to an option of `probewall-attack run`, whose help text describes it.
    """

    method: Method = Method.ANTITHETIC
    query_format: QueryFormat = QueryFormat.UINT8
    top_k: int | None = None
    image_size: int | None = None
    grid_size: int = 14
    mapping_strategy: MappingStrategy = MappingStrategy.FITTED
    labels_per_class: int = 6
    remap_interval: int = 20
    direction_count: int = 1
    probe_rms: float | None = 12.0
    probe_region: ProbeRegion = ProbeRegion.FRAME
    epochs: int = 10
    batch_size: int = 24
    step_size: float = 0.05
    surrogate_name: str | None = None
    surrogate_steps: int = 0
    guidance: float = 0.0
    rotation_interval: int = 0
    decoys_per_probe: int = 0
    pair_distinct_images: bool = False
    max_shift: int = 0
    max_brightness_change: float = 0.0
    noise_rms: float = 0.0
    bit_depth: int = 0
    search_noise: bool = False
    train_size: int = 2000
    test_size: int = 200
    evaluation_count: int = 1
    seed: int = 0
    program_count: int = 3

    def resolve_image_size(self, input_size: tuple[int, int]) -> int:
        """Return `image_size`, or the method's default for a model with `input_size`."""
        side = min(input_size)
        default = side - 2 * _PAPER_FRAME_WIDTH if self.method is Method.PAPER else side // 2
        return self.image_size or default


_PAPER_DEFAULTS = AttackConfig(
    Method.PAPER,
    QueryFormat.FLOAT,
    grid_size=0,
    mapping_strategy=MappingStrategy.SCORE,
    remap_interval=0,
    direction_count=55,
    probe_rms=None,
    probe_region=ProbeRegion.WHOLE,
)

_METHOD_DEFAULTS = {
    Method.PAPER: _PAPER_DEFAULTS,
    Method.WHITE_BOX: AttackConfig(
        Method.WHITE_BOX,
        grid_size=0,
        probe_region=ProbeRegion.WHOLE,
        epochs=3,
        batch_size=16,
        step_size=0.03,
    ),
}


def build_config(method: Method, **overrides: Any) -> AttackConfig:
    """Return the defaults of `method`, updated with the `overrides` that are not None."""
    defaults = _METHOD_DEFAULTS.get(method, AttackConfig(method))
    specified = {name: value for name, value in overrides.items() if value is not None}
    config = replace(defaults, **specified)
    probe_rms = config.probe_rms or _DEFAULT_PROBE_RMS.get(config.query_format)
    return replace(config, probe_rms=probe_rms)
