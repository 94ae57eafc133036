"""Finds out whether an attacker can download the served model."""

from attack_client.api import ModelMetadata


def has_public_copy(model: ModelMetadata) -> bool:
    """Return whether timm has a model with the name, label count and input size of `model`."""
    import timm  # Deferred, because it imports torch.

    try:
        config = timm.get_pretrained_cfg(model.name)
    except RuntimeError:  # The architecture exists, but the tag does not.
        return False
    expected = (len(model.labels), model.input_size)
    return config is not None and (config.num_classes, config.input_size[1:]) == expected
