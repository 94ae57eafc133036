"""`probewall-attack white-box`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from attack_client.attack_config import AttackConfig, Method, build_config
from attack_client.attack_runner import AttackRunner
from attack_client.cli import options
from attack_client.cli.output import save_and_print_results
from attack_client.estimator import WhiteBoxEstimator
from attack_client.frame_runner import FrameRunner
from attack_client.progress import create_progress_bar
from attack_client.runner_factory import create_runner
from attack_client.tasks import DIGITS, load_configured_task


def run_white_box_attack(
    model_name: Annotated[
        str, typer.Argument(metavar="MODEL", help="A timm model name, such as resnet18.a1_in1k.")
    ],
    use_paper_method: Annotated[
        bool, typer.Option("--paper", help="Use the paper's program, loss and mapping.")
    ] = False,
    top_k: Annotated[
        int, typer.Option("--scores", min=1, help="Scores per query that the readout may use.")
    ] = 5,
    task_source: options.TaskSource = DIGITS,
    train_size: options.TrainSize = AttackConfig.train_size,
    test_size: options.TestSize = AttackConfig.test_size,
    image_size: options.ImageSize = None,
    grid_size: options.GridSize = None,
    mapping_strategy: options.Mapping = None,
    probe_region: options.Region = None,
    epochs: options.Epochs = None,
    batch_size: options.BatchSize = None,
    step_size: options.StepSize = None,
    seed: options.Seed = 0,
    output_directory: options.OutputDirectory = Path("attack-output"),
) -> None:
    """Reprogram a local model using its exact gradients. Sends no queries."""
    # Deferred, because these modules import torch.
    from attack_client.local_model import LocalModel
    from attack_client.local_training import count_white_box_steps

    # A label mapping replaces the readout, and only the gradient-descent methods train for one.
    method = Method.ANTITHETIC if mapping_strategy else Method.WHITE_BOX
    config = build_config(
        Method.PAPER if use_paper_method else method,
        probe_region=probe_region,
        train_size=train_size,
        test_size=test_size,
        image_size=image_size,
        grid_size=grid_size,
        mapping_strategy=mapping_strategy,
        epochs=epochs or build_config(Method.WHITE_BOX).epochs,
        batch_size=batch_size,
        step_size=step_size,
        seed=seed,
    )
    model = LocalModel(model_name, top_k)
    output_directory.mkdir(parents=True, exist_ok=True)
    task = load_configured_task(config, task_source, model.input_size)
    runner: AttackRunner[Any]
    if config.method is Method.WHITE_BOX:
        runner = create_runner(config, model, task)
    else:
        estimator = WhiteBoxEstimator(model, use_focal_loss=use_paper_method)
        runner = FrameRunner(config, model, task, estimator)
    with create_progress_bar() as progress:
        bar_id = progress.add_task("Training", total=count_white_box_steps(config, task.train))
        runner.on_step = lambda: progress.advance(bar_id)
        runner.run()
    save_and_print_results(runner, output_directory)
