"""Builds an inference response."""

import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from starlette.responses import Response

from defense.features.pixels import Floats
from service.api.open_inference.request import ResponseOptions
from service.inference.models.metadata import ModelMetadata
from service.schemas.open_inference import JSON_LENGTH, OUTPUT
from service.schemas.predictions import ClassificationResult

_TIE_BREAK = 1e-6


def build_response(
    results: Sequence[ClassificationResult],
    options: ResponseOptions,
    model_name: str,
    metadata: ModelMetadata,
) -> Response:
    """Encode one result per image as a score tensor or as class strings, in JSON or binary."""
    values: list[str] | list[float]
    if options.classification:
        predictions = (each for result in results for each in result["predictions"])
        values = [f"{each['score']:.8g}:{each['index']}:{each['label']}" for each in predictions]
        binary = b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, values))
    else:
        scores = np.concatenate(
            [_to_dense_scores(result, len(metadata.labels)) for result in results]
        )
        values, binary = scores.tolist(), scores.astype("<f4").tobytes()

    output: dict[str, Any] = {
        "name": OUTPUT,
        "datatype": "BYTES" if options.classification else "FP32",
        "shape": [len(results), len(values) // len(results)],
    }
    output |= (
        {"parameters": {"binary_data_size": len(binary)}} if options.binary else {"data": values}
    )
    header = msgspec.json.encode(
        {
            "model_name": model_name,
            "model_version": metadata.version,
            **({} if options.id is None else {"id": options.id}),
            "parameters": {"scores_rounded": any(result["scores_rounded"] for result in results)},
            "outputs": [output],
        }
    )
    if not options.binary:
        return Response(header, media_type="application/json")
    headers = {JSON_LENGTH: str(len(header))}
    return Response(header + binary, headers=headers, media_type="application/octet-stream")


def _to_dense_scores(result: ClassificationResult, label_count: int) -> Floats:
    """Scores that the account may not see are 0."""
    scores = np.zeros(label_count, np.float32)
    indexes = [prediction["index"] for prediction in result["predictions"]]
    scores[indexes] = [prediction["score"] for prediction in result["predictions"]]
    if scores.argmax() != indexes[0]:  # Rounding caused a tie, and clients take the argmax.
        scores[indexes[0]] += _TIE_BREAK
    return scores
