"""Runs an attack against a service, with a progress bar and periodic checkpoints."""

import time
from pathlib import Path
from typing import Any

from attack_client.attack_config import AttackConfig, Method
from attack_client.attack_runner import AttackRunner
from attack_client.checkpoint import load_checkpoint, save_checkpoint
from attack_client.errors import AttackError
from attack_client.oracle import Oracle
from attack_client.progress import create_progress_bar
from attack_client.runner_factory import create_runner
from attack_client.tasks import load_configured_task

_CHECKPOINT_INTERVAL_SECONDS = 30


def run_attack(
    config: AttackConfig,
    oracle: Oracle,
    task_source: str,
    output_directory: Path | None = None,
    resume: bool = False,
) -> AttackRunner[Any]:
    """Run one attack, and return the runner with its final state and report.

    Args:
        config: The attack's parameters.
        oracle: The target service.
        task_source: `digits`, or a dataset directory.
        output_directory: Where to save checkpoints. None disables them.
        resume: Whether to continue from the checkpoint in `output_directory`.

    Raises:
        AttackError: The task or checkpoint is invalid, or the query budget is too small.
    """
    task = load_configured_task(config, task_source, oracle.input_size)
    runner = create_runner(config, oracle, task)
    if output_directory and resume:
        runner.state, runner.report = load_checkpoint(output_directory, config, task)
        if runner.report.model_name != oracle.name:
            raise AttackError(
                f"The checkpoint in {output_directory} is for model {runner.report.model_name}, "
                f"but the service serves {oracle.name}."
            )
        oracle.restore_counts(runner.report.counts)
    last_saved_at = time.monotonic()

    def save_if_due(min_interval_seconds: float = _CHECKPOINT_INTERVAL_SECONDS) -> None:
        nonlocal last_saved_at
        is_due = time.monotonic() - last_saved_at >= min_interval_seconds
        if output_directory and runner.state and is_due:
            save_checkpoint(output_directory, config, task, runner.state, runner.report)
            last_saved_at = time.monotonic()

    runner.on_step = save_if_due
    with create_progress_bar() as progress:
        is_local_first = config.surrogate_name or config.method is Method.WHITE_BOX
        description = "Training on the local model" if is_local_first else "Attacking"
        bar_id = progress.add_task(description, total=oracle.max_queries)
        oracle.on_progress = lambda counts: progress.update(
            bar_id, completed=counts.queries, description=f"Attacking, {counts.detections} bans"
        )
        runner.run()
    save_if_due(min_interval_seconds=0)
    return runner
