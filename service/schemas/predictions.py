"""Responses to customers: predictions, errors, and the description of the model."""

from collections.abc import Sequence
from typing import Literal, NotRequired

from pydantic import BaseModel
from typing_extensions import TypedDict

from defense import top_scores
from defense.features.pixels import Floats
from defense.verdict import Action
from service.schemas.naming import set_schema_name


class Prediction(TypedDict):
    index: int
    label: str
    score: float


@set_schema_name("Answer")
class ClassificationResult(TypedDict):
    predictions: list[Prediction]
    scores_rounded: bool


@set_schema_name("Failure")
class ErrorResponse(TypedDict):
    error: str
    code: str
    reference: NotRequired[str]
    expires_at: NotRequired[str | None]
    """`reference` and `expires_at` are present for a ban."""


@set_schema_name("Answers")
class BatchResponse(TypedDict):
    results: list[ClassificationResult | ErrorResponse]


@set_schema_name("Decision")
class CheckResponse(BaseModel):
    action: Action


class PreprocessingInfo(BaseModel):
    resize: tuple[int, int]
    crop_pct: float
    crop_mode: Literal["center", "squash"]
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]


class ModelInfo(BaseModel):
    name: str
    version: str
    precision: Literal["exact", "fast"]
    activation: Literal["softmax", "sigmoid", "none"]
    input_size: tuple[int, int]
    preprocessing: PreprocessingInfo
    labels: list[str]
    max_top_k: int
    max_batch: int
    end_users: bool


def build_result(
    scores: Floats, labels: Sequence[str], top_k: int, rounded: bool
) -> ClassificationResult:
    """Return the `top_k` highest of `scores`, which has one probability for each of `labels`."""
    return {
        "predictions": [
            {"index": index, "label": labels[index], "score": score}
            for index, score in zip(*top_scores(scores, top_k, rounded), strict=True)
        ],
        "scores_rounded": rounded,
    }
