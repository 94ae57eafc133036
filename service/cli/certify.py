"""`probewall certify`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from service.cli.options import DatasetDirectory, Epochs, Epsilon, Seed
from service.errors import SetupError
from service.settings import load_settings


def certify(
    directory: DatasetDirectory,
    epsilon: Epsilon = 0.1,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", help="First train a network against the bound, and save it as this .pt2 file."
        ),
    ] = None,
    input_size: Annotated[
        int, typer.Option("--size", min=16, max=224, help="The new network's input side in pixels.")
    ] = 28,
    hidden_size: Annotated[
        int, typer.Option("--hidden", min=1, help="The new network's number of hidden units.")
    ] = 64,
    epochs: Epochs = 40,
    seed: Seed = 0,
) -> None:
    """Bound the error under any attack, for a two-layer PROBEWALL_MODEL or a newly trained one."""
    settings = load_settings()
    if not find_spec("cvxpy"):
        raise SetupError(
            "Certification requires cvxpy. In the checkout, run: pip install '.[hardening]'"
        )

    from service.offline.certification import certify_model, train_certifiable_model

    if output_path:
        test_set = train_certifiable_model(
            directory,
            output_path,
            settings,
            epsilon=epsilon,
            input_size=input_size,
            hidden_size=hidden_size,
            epochs=epochs,
            seed=seed,
        )
        print(f"Saved to {output_path}. The results below are for held-out images.", flush=True)
        result = certify_model(str(output_path), test_set, settings, epsilon)
    else:
        result = certify_model(settings.model, directory, settings, epsilon)
    print(f"Error on {result.image_count:,} images, at an epsilon of {epsilon:.4g}:")
    print(f"  with no attack     {result.clean_error:6.1%}")
    print(f"  under PGD          {result.pgd_error:6.1%}")
    print(f"  under any attack   {result.certified_error:6.1%} at most")
