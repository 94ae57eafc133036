"""`probewall harden`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from service.cli.options import DatasetDirectory, Epochs, Epsilon, Seed
from service.settings import PREFIX, load_settings


class TrainingAttack(StrEnum):
    PGD = "pgd"
    FGSM = "fgsm"


def harden(
    directory: DatasetDirectory,
    output_path: Annotated[
        Path,
        typer.Option("--out", help="The new model: a .safetensors file, or .pt2 for a .pt2 model."),
    ],
    epsilon: Epsilon = "4/255",  # type: ignore[assignment]
    attack: Annotated[
        TrainingAttack, typer.Option(help="FGSM trains faster, but the model is less robust.")
    ] = TrainingAttack.PGD,
    pgd_steps: Annotated[int, typer.Option("--steps", min=1, help="Iterations of PGD.")] = 7,
    clean_weight: Annotated[
        float,
        typer.Option(
            min=0, max=1, help="The weight of clean images in the loss. 0 is robust optimization."
        ),
    ] = 0.5,
    epochs: Epochs = 10,
    batch_size: Annotated[int, typer.Option(min=4, help="Images per optimizer step.")] = 32,
    learning_rate: Annotated[
        float, typer.Option(min=0, help="The peak learning rate of AdamW.")
    ] = 0.001,
    seed: Seed = 0,
) -> None:
    """Train PROBEWALL_MODEL on adversarial examples, and save a model that `serve` loads."""
    settings = load_settings()

    from service.offline.adversarial_training import harden_model

    def print_saved(train_count: int) -> None:
        print(f"Trained on {train_count:,} images, and saved to {output_path}", flush=True)

    result = harden_model(
        directory,
        output_path,
        settings,
        epsilon=epsilon,
        pgd_steps=pgd_steps if attack is TrainingAttack.PGD else 0,
        clean_weight=clean_weight,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
        on_saved=print_saved,
    )
    print(
        f"Accuracy on {result.test_count:,} held-out images: {result.clean_accuracy:.1%}, "
        f"and {result.pgd_accuracy:.1%} under PGD"
    )
    print(f"To serve it, or to evaluate it with audit-model, set {PREFIX}MODEL={output_path}")
