"""Reads the TOML manifest that describes a local model."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from defense.features.pixels import MIN_SIDE
from service.errors import SetupError
from service.images.preprocessing import Preprocessing
from service.inference.models.metadata import Activation, Layout, ModelMetadata
from service.text_files import read_text

_SideLength = Annotated[int, Field(ge=MIN_SIDE, le=4096)]
_PositiveFloat = Annotated[FiniteFloat, Field(gt=0)]
_PathSegment = Annotated[str, Field(pattern=r"^[^/\p{Cc}]+$", coerce_numbers_to_str=True)]


class Manifest(BaseModel, extra="forbid"):
    """The manifest's keys. A key is required if a wrong default would silently corrupt scores."""

    labels: Annotated[list[str], Field(min_length=1)] | Path
    size: _SideLength | tuple[_SideLength, _SideLength]
    resize: _SideLength
    mean: tuple[FiniteFloat, FiniteFloat, FiniteFloat]
    std: tuple[_PositiveFloat, _PositiveFloat, _PositiveFloat]
    activation: Activation
    crop_mode: Literal["center", "squash"] = "center"
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    layout: Layout = "NCHW"
    name: _PathSegment | None = None
    version: _PathSegment = "1"
    architecture: str | None = None
    input: str | None = None
    output: str | None = None


_PLACEHOLDERS = {"labels": ["unused"], "mean": (0, 0, 0), "std": (1, 1, 1), "activation": "none"}
"""Defaults for the required keys that only inference uses."""


def read_manifest(model_path: Path, for_inference: bool = True) -> tuple[ModelMetadata, str | None]:
    """Read the .toml file that has the same stem as `model_path`.

    Args:
        for_inference: If false, `labels`, `mean`, `std` and `activation` are optional.

    Returns:
        The metadata, and the timm architecture if the manifest specifies one.

    Raises:
        SetupError: The manifest or its label file is unreadable or invalid.
    """
    path = model_path.with_suffix(".toml")
    try:
        values = tomllib.loads(read_text(path))
        manifest = Manifest.model_validate(values if for_inference else _PLACEHOLDERS | values)
        labels = manifest.labels
        if isinstance(labels, Path):
            lines = read_text(path.parent / labels).rstrip().splitlines()
            labels = [line.strip() for line in lines]
    except ValidationError as error:
        messages = (f"{detail['loc'][0]}: {detail['msg']}" for detail in error.errors())
        raise SetupError(f"The manifest {path} is not valid. {'; '.join(messages)}.") from None
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read the model's manifest {path}: {error}") from error

    height, width = manifest.size if isinstance(manifest.size, tuple) else (manifest.size,) * 2
    if manifest.resize < height:
        raise SetupError(
            f"The manifest {path} is not valid. "
            f"`resize` ({manifest.resize}) must be at least `size` ({height})."
        )
    preprocessing = Preprocessing(
        height,
        width,
        height / (manifest.resize + 1e-9),  # So that floor(height / crop_pct) equals `resize`.
        manifest.crop_mode,
        manifest.interpolation,
        manifest.mean,
        manifest.std,
    )
    metadata = ModelMetadata(
        manifest.name or model_path.stem,
        labels,
        preprocessing,
        version=manifest.version,
        activation=manifest.activation,
        layout=manifest.layout,
        input_name=manifest.input,
        output_name=manifest.output,
    )
    return metadata, manifest.architecture
