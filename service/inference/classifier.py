"""The served model: its metadata, its input defenses and the engine that runs it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from defense.features.pixels import Floats, Pixels
from service.inference.engines.engine import Engine
from service.inference.engines.factory import create_engine, create_pruning_engine
from service.inference.input_defenses import apply_layers, create_layers
from service.inference.models.loading import load_metadata, load_model
from service.inference.models.metadata import ModelMetadata
from service.inference.upstream.engine import UpstreamEngine
from service.settings import Settings

if TYPE_CHECKING:
    from defense.hardening.layers import DefenseLayers


@dataclass(frozen=True)
class Classifier:
    metadata: ModelMetadata
    engine: Engine
    layers: DefenseLayers | None = None

    def compute_scores(self, image: Pixels, in_flight_count: int = 1) -> Floats:
        """Return a probability for each label.

        Args:
            image: HxWx3 at the model's input size, as uint8 or as float32 in 0..1.
            in_flight_count: The number of images being processed, including this one.
        """
        if self.layers:
            image = apply_layers(self.layers, image)
        outputs = self.engine.compute_outputs(image, in_flight_count)
        if self.metadata.activation == "none":
            return outputs
        logits = torch.from_numpy(outputs)
        return (
            logits.softmax(0) if self.metadata.activation == "softmax" else logits.sigmoid()
        ).numpy()


def create_classifier(settings: Settings, device: torch.device) -> Classifier:
    """Load the configured model and validate its outputs.

    Raises:
        SetupError: The model, the layers or the upstream server cannot be used.
    """
    metadata = load_metadata(settings.model)
    layers = None
    if settings.layers:
        layers = create_layers(settings.layers, settings, metadata.preprocessing)
    engine: Engine
    if layers and layers.pruning_sample_ratio:
        engine = create_pruning_engine(layers, settings, device)
    elif settings.upstream_url:
        engine = UpstreamEngine(str(settings.upstream_url.get_secret_value()), metadata, settings)
    else:
        engine = create_engine(load_model(settings.model), settings, device)
    return Classifier(metadata, engine, layers)
