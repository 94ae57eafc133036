"""Selects the runner for a method."""

from typing import Any

from attack_client.attack_config import AttackConfig, Method
from attack_client.attack_runner import AttackRunner
from attack_client.frame_runner import FrameRunner
from attack_client.oracle import TargetModel
from attack_client.tasks import Task


def create_runner(config: AttackConfig, target: TargetModel, task: Task) -> AttackRunner[Any]:
    """Return the runner for `config.method`.

    Raises:
        AttackError: The task's images do not fit the model, or a local model cannot be used.
    """
    # Deferred, because these runners import torch.
    if config.method is Method.SEARCH:
        from attack_client.search_runner import SearchRunner

        return SearchRunner(config, target, task)
    if config.method is Method.WHITE_BOX:
        from attack_client.white_box_runner import WhiteBoxRunner

        return WhiteBoxRunner(config, target, task)
    return FrameRunner(config, target, task)
