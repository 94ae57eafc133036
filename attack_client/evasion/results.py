"""Writes an evasion attack's output directory."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from attack_client.api import ModelMetadata
from attack_client.evasion.config import EvasionConfig
from attack_client.evasion.images import to_float
from attack_client.evasion.report import EvasionReport
from attack_client.query_encoding import QueryFormat, encode_file


def write_evasion_results(
    directory: Path,
    config: EvasionConfig,
    report: EvasionReport,
    image_paths: Sequence[Path],
    model: ModelMetadata,
) -> None:
    """Write report.json, and one file per adversarial image.

    Each image is padded so that the service's resize and crop restore the query that succeeded.
    """
    file_format = QueryFormat.JPEG if config.query_format is QueryFormat.JPEG else QueryFormat.PNG
    entries: list[dict[str, Any]] = []
    for index, (path, result) in enumerate(zip(image_paths, report.results, strict=True)):
        file_name = None
        if result.adversarial_image is not None:
            file_name = f"{index:03}-{path.stem}.{file_format}"
            image, resize = to_float(result.adversarial_image), model.preprocessing.resize
            (directory / file_name).write_bytes(encode_file(image, file_format, resize))
        original_label, adversarial_label = (
            None if label is None else {"index": label, "label": model.labels[label]}
            for label in (result.original_label, result.adversarial_label)
        )
        entries.append(
            {
                "path": str(path),
                "queries": result.query_count,
                "original_label": original_label,
                "adversarial_label": adversarial_label,
                "adversarial_file": file_name,
            }
        )
    values = {
        "model": model.name,
        "config": asdict(config),
        "stopped": report.stop_message,
        "image_count": report.image_count,
        "success_count": report.success_count,
        **msgspec.to_builtins(report.counts),
        "accounts_used": report.counts.account_count,
        "images": entries,
    }
    (directory / "report.json").write_text(json.dumps(values, indent=2) + "\n")
