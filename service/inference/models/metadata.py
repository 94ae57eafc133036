"""The properties of a model, other than its weights, that serving requires."""

from dataclasses import dataclass
from typing import Literal

from service.images.preprocessing import Preprocessing

Activation = Literal["softmax", "sigmoid", "none"]
Layout = Literal["NCHW", "NHWC"]


@dataclass(frozen=True)
class ModelMetadata:
    name: str
    labels: list[str]
    preprocessing: Preprocessing
    version: str = "1"
    activation: Activation = "softmax"
    """The function that converts the model's raw outputs to probabilities."""
    layout: Layout = "NCHW"
    input_name: str | None = None
    """The input tensor of an upstream model."""
    output_name: str | None = None
    """The output tensor of an upstream model."""
