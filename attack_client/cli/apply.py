"""`probewall-attack apply`."""

import json
from itertools import batched
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from attack_client.attack_config import AttackConfig
from attack_client.cli import options
from attack_client.errors import AttackError
from attack_client.mapping import LabelMapping
from attack_client.oracle import Oracle
from attack_client.reprogrammed_model import ReprogrammedModel
from attack_client.results import load_result
from attack_client.service_connection import connect_to_service
from attack_client.tasks import load_image

_BATCH_SIZE = 48


def apply_program(
    url: options.Url,
    program_directory: Annotated[
        Path, typer.Argument(metavar="DIRECTORY", help="The --out directory of a previous run.")
    ],
    image_paths: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE", exists=True, dir_okay=False, help="Image files."),
    ],
    key_file: options.KeyFile = None,
    max_queries: options.MaxQueries = 5000,
    max_accounts: options.MaxAccounts = 100,
    max_wait_seconds: options.MaxWaitSeconds = 120,
) -> None:
    """Classify new images with a saved program. Prints one line of JSON per image."""
    result = load_result(program_directory)
    with connect_to_service(
        url, key_file, max_queries, max_accounts, max_wait_seconds, concurrency=2
    ) as connection:
        oracle = connection.create_oracle(AttackConfig())
        _validate_compatibility(result, oracle, program_directory)
        for paths in batched(image_paths, _BATCH_SIZE, strict=False):
            images = [
                (path, image)
                for path in paths
                if (image := load_image(path, result.programs[0].image_size)) is not None
            ]
            if not images:
                continue
            class_scores, abort_error = result.predict_classes(
                oracle, np.stack([image for _, image in images])
            )
            for (path, _), row in zip(images, class_scores, strict=True):
                class_name = None if np.isnan(row[0]) else result.classes[row.argmax()]
                print(json.dumps({"path": str(path), "class": class_name}))
            if abort_error:
                raise abort_error


def _validate_compatibility(result: ReprogrammedModel, oracle: Oracle, directory: Path) -> None:
    decoder, input_size = result.decoder, result.programs[0].pixels.shape[:2]
    assert decoder
    if isinstance(decoder, LabelMapping):
        label_count = max(int(decoder.source_labels.max()) + 1, oracle.label_count)
    else:
        label_count = decoder.label_count
    if (input_size, label_count) != (oracle.input_size, oracle.label_count):
        raise AttackError(
            f"The program in {directory} (input size {input_size}, {label_count} labels) is "
            f"incompatible with model {oracle.name} ({oracle.input_size}, {oracle.label_count} "
            "labels)."
        )
    if not isinstance(decoder, LabelMapping) and decoder.top_k > oracle.top_k:
        raise AttackError(
            f"The readout in {directory} uses {decoder.top_k} scores, but the account's max_top_k "
            f"is {oracle.top_k}. Train it with --scores {oracle.top_k}."
        )
