"""`probewall audit-model`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli.options import Epsilon, Seed
from service.settings import load_settings

if TYPE_CHECKING:
    from defense.hardening.audit import AuditResult
    from service.offline.model_audit import ModelAudit

_COLUMN_HEADERS = ("Clean", "FGSM", "PGD", "C&W", "Adaptive", "Added ms")


def audit_model(
    directory: Annotated[
        Path,
        typer.Argument(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Images, optionally in subdirectories that are named after the model's labels.",
        ),
    ],
    epsilon: Epsilon = "4/255",  # type: ignore[assignment]
    layers: Annotated[
        list[str] | None,
        typer.Option(
            help="A defense, in the syntax of PROBEWALL_LAYERS. Repeat it to compare several.",
            show_default="PROBEWALL_LAYERS if set, otherwise each layer",
        ),
    ] = None,
    max_images: Annotated[
        int, typer.Option("--images", min=1, help="The number of images to attack.")
    ] = 32,
    attack_steps: Annotated[
        int, typer.Option("--steps", min=1, help="Iterations of PGD and Carlini-Wagner.")
    ] = 40,
    draw_count: Annotated[
        int, typer.Option("--draws", min=2, help="Forward passes averaged for a randomized layer.")
    ] = 8,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one line of JSON per defense.")
    ] = False,
    seed: Seed = 0,
) -> None:
    """Run white-box attacks on PROBEWALL_MODEL, with and without serving layers."""
    settings = load_settings()

    from defense.hardening.layers import parse_layers
    from service.offline.model_audit import run_model_audit

    try:
        for specification in layers or ():
            parse_layers(specification)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--layers") from None
    audit = run_model_audit(
        directory,
        settings,
        layer_specifications=layers or (),
        epsilon=epsilon,
        max_images=max_images,
        attack_steps=attack_steps,
        draw_count=draw_count,
        seed=seed,
    )
    if audit.uses_predicted_labels:
        typer.echo(
            "The directory names are not labels, so the model's predictions are the ground truth.",
            err=True,
        )
    if as_json:
        for finding in audit.findings:
            print(json.dumps(asdict(finding)), flush=True)
    else:
        _print_table(audit, epsilon)


def _print_table(audit: ModelAudit, epsilon: float) -> None:
    name_width = max(map(len, ["Layers", *audit.defense_names]))
    print(f"Accuracy on {audit.image_count:,} images, at an epsilon of {epsilon:.4g}.")
    print("FGSM, PGD and C&W target the undefended model. The adaptive attack includes the layers.")
    print()
    print("Layers".ljust(name_width), *(header.rjust(8) for header in _COLUMN_HEADERS), flush=True)
    warnings = []
    for finding in audit.findings:
        print(_format_row(finding, name_width), flush=True)
        warnings += [f"{finding.layers or 'The model'}: {text}" for text in finding.warnings]
    if warnings:
        print("", *warnings, sep="\n")


def _format_row(finding: AuditResult, name_width: int) -> str:
    accuracies = (finding.clean, *finding.naive.values(), finding.adaptive)
    cells = (*(f"{accuracy:8.1%}" for accuracy in accuracies), f"{finding.added_ms:8.1f}")
    return " ".join([(finding.layers or "none").ljust(name_width), *cells])
