"""Selects the torch device that the settings name."""

import torch

from defense.runtime.devices import resolve_device
from service.errors import SetupError
from service.settings import Settings


def select_device(settings: Settings) -> torch.device:
    """Return the device for PROBEWALL_DEVICE, or raise SetupError if it is unusable."""
    try:
        return resolve_device(settings.device)
    except ValueError as error:
        raise SetupError(f"PROBEWALL_DEVICE: {error}.") from error
