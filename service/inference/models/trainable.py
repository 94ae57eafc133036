"""Prepares a source model for fine-tuning on a labeled dataset."""

from dataclasses import replace
from pathlib import Path

import timm
from torch import nn

from service.errors import SetupError
from service.inference.models.labels import build_label_index
from service.inference.models.loading import SourceModel
from service.inference.models.manifest import read_manifest


def find_architecture(model: str, source: SourceModel) -> str | None:
    """Return the timm architecture of `source`, loaded from `model`, or None if it is exported."""
    if not isinstance(source.network, nn.Module):
        return None
    if model.lower().endswith(".safetensors"):
        return read_manifest(Path(model).expanduser())[1]
    return str(timm.models.parse_model_name(model)[1])


def adapt_to_classes(source: SourceModel, class_names: set[str]) -> SourceModel:
    """Return `source` if its labels include `class_names`. Otherwise reset its head in place.

    Raises:
        SetupError: The model is multi-label, or needs a new head and is not a timm model.
    """
    metadata = source.metadata
    if metadata.activation == "sigmoid":
        raise SetupError(
            f"{metadata.name} is a multi-label model (sigmoid); only single-label training is "
            "supported."
        )
    if not (unknown_names := class_names - build_label_index(metadata).keys()):
        return source
    if not callable(reset_classifier := getattr(source.network, "reset_classifier", None)):
        raise SetupError(f"The directory {min(unknown_names)!r} is not a label of {metadata.name}.")
    reset_classifier(len(class_names))
    metadata = replace(metadata, labels=sorted(class_names), activation="softmax")
    return SourceModel(metadata, source.network)
