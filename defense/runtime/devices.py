"""Resolves a device setting to a torch device."""

import logging

import torch


def resolve_device(name: str | torch.device) -> torch.device:
    """Resolve `auto`, `cpu` or `cuda[:n]`. `auto` is the first GPU if usable, else the CPU.

    Raises:
        ValueError: An explicitly named GPU is missing or cannot run this torch build's kernels.
    """
    if name == "auto":
        try:
            return resolve_device("cuda" if torch.cuda.is_available() else "cpu")
        except ValueError as error:
            logging.getLogger(__name__).warning("Using the CPU: %s", error)
            return torch.device("cpu")
    device = torch.device(name)
    if device.type == "cuda":
        _check_gpu(device)
    return device


def _check_gpu(device: torch.device) -> None:
    if (device.index or 0) >= (gpu_count := torch.cuda.device_count()):
        raise ValueError(f"device {device} is unavailable: torch detects {gpu_count} GPUs")
    # `is_available` is also true for an architecture for which this build has no kernels.
    try:
        torch.ones(1, device=device).add_(1).item()
    except (AssertionError, RuntimeError) as error:
        raise ValueError(f"torch {torch.__version__} cannot run on {device}: {error}") from error
