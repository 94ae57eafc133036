"""Loads pretrained timm classifiers by name."""

import timm
import torch
from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset
from timm.models._pretrained import PretrainedCfg

from service.errors import SetupError
from service.images.preprocessing import Preprocessing
from service.inference.models.metadata import ModelMetadata


def get_timm_metadata(name: str) -> ModelMetadata:
    """Return the metadata from timm's registry, without downloading the weights.

    Raises:
        SetupError: `name` is unknown, or is not a supported classifier.
    """
    try:
        config = timm.models.get_pretrained_cfg(name)
    except RuntimeError:  # A known architecture with an unknown tag.
        config = None
    if config is None:
        raise SetupError(
            f"PROBEWALL_MODEL: {name!r} is neither a pretrained timm model nor a file that ends "
            "in .onnx, .pt2, .safetensors or .toml."
        )
    channel_count, height, width = config.input_size
    if channel_count != 3 or config.crop_mode not in ("center", "squash") or not config.num_classes:
        raise SetupError(
            f"PROBEWALL_MODEL: {name} is not an RGB classifier with crop_mode center or squash."
        )
    preprocessing = Preprocessing(
        height,
        width,
        min(config.crop_pct, 1.0),
        "squash" if config.crop_mode == "squash" else "center",
        config.interpolation,
        tuple(config.mean),
        tuple(config.std),
    )
    return ModelMetadata(name, _get_labels(config), preprocessing)


def load_timm_model(name: str) -> tuple[ModelMetadata, torch.nn.Module]:
    """Return the metadata and the network in eval mode, downloading the weights if necessary.

    Raises:
        SetupError: `name` is not a supported classifier, or its weights are unavailable.
    """
    metadata = get_timm_metadata(name)
    try:
        network = timm.create_model(name, pretrained=True)
    except Exception as error:  # The hub client, its transport and the loader share no base class.
        raise SetupError(
            f"Cannot download or load the weights of {name}. Check the connection to Hugging Face "
            f"and the model cache (HF_HOME). {type(error).__name__}: {error}"
        ) from error
    return metadata, network.eval()


def _get_labels(config: PretrainedCfg) -> list[str]:
    if config.label_names:
        return list(config.label_names)
    indexes = range(config.num_classes)
    if subset := infer_imagenet_subset(config.to_dict()):
        imagenet = ImageNetInfo(subset)
        return [imagenet.index_to_description(index) for index in indexes]
    return [f"class {index}" for index in indexes]
