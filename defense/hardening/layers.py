"""Parses a list of defense layers and applies them to a network."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from defense.features.pixels import Pixels
from defense.hardening import Network, transforms
from defense.hardening.pruning import ActivationPruning
from defense.hardening.quilting import ImageQuilter


@dataclass(frozen=True)
class LayerSpec:
    """A layer's strength range. If `default` is an int, the strength must be an int."""

    default: float
    minimum: float
    maximum: float
    is_random: bool = False


LAYER_SPECS = {
    "crop": LayerSpec(0.8, 0.1, 1.0, is_random=True),
    "bit-depth": LayerSpec(3, 1, 8),
    "jpeg": LayerSpec(75, 1, 100),
    "total-variation": LayerSpec(0.1, 0.001, 10.0),
    "quilting": LayerSpec(4, 1, 64, is_random=True),
    "pruning": LayerSpec(4.0, 0.1, 100.0, is_random=True),
}


def parse_layers(text: str) -> list[tuple[str, float]]:
    """Parse a list such as `jpeg:50, crop` into `(name, strength)` pairs, in order.

    Raises:
        ValueError: A name is unknown or repeated, or a strength is invalid.
    """
    layers: list[tuple[str, float]] = []
    for part in filter(str.strip, text.split(",")):
        name, _, strength_text = (token.strip() for token in part.partition(":"))
        if not (spec := LAYER_SPECS.get(name)):
            raise ValueError(f"layer {name!r} is not one of {', '.join(LAYER_SPECS)}")
        strength_type = type(spec.default)
        try:
            strength = strength_type(strength_text or spec.default)
        except ValueError:
            strength = np.nan
        if not spec.minimum <= strength <= spec.maximum:
            expected_type = "an integer" if strength_type is int else "a number"
            raise ValueError(
                f"the strength of {name} must be {expected_type} "
                f"from {spec.minimum} to {spec.maximum}, got {strength_text}"
            )
        if name in dict(layers):
            raise ValueError(f"layer {name!r} is listed twice")
        layers.append((name, strength))
    return layers


class DefenseLayers:
    """A sequence of input transformations, with optional activation pruning.

    Args:
        text: The layers, in the format of `parse_layers`.
        clean_images: The source of the patches for quilting.
        seed: The random seed. Use None in production, so that samples are unpredictable.

    Raises:
        ValueError: `text` is invalid.
    """

    def __init__(
        self, text: str = "", clean_images: Iterable[Pixels] = (), seed: int | None = None
    ) -> None:
        layers = dict(parse_layers(text))
        self.name = ",".join(f"{name}:{strength:g}" for name, strength in layers.items())
        self.is_random = any(LAYER_SPECS[name].is_random for name in layers)
        self._rng = rng = np.random.default_rng(seed)
        self.pruning_sample_ratio = layers.pop("pruning", 0.0)
        """Samples per activation. 0 disables pruning."""
        steps: dict[str, Callable[[Tensor, float], Tensor]] = {
            "crop": partial(transforms.crop_randomly, rng=rng),
            "bit-depth": transforms.reduce_bit_depth,
            "jpeg": transforms.compress_jpeg,
            "total-variation": transforms.minimize_total_variation,
        }
        if "quilting" in layers:
            steps["quilting"] = partial(ImageQuilter(clean_images), rng=rng)
        self._steps = [(name, steps[name], strength) for name, strength in layers.items()]

    def transform(self, images: Tensor) -> Tensor:
        """Apply the input transformations to `images`.

        Cropping is differentiable. The others use the identity as their gradient (BPDA), which is
        valid because each approximately preserves the image.
        """
        for name, step, strength in self._steps:
            if name == "crop" or not images.requires_grad:
                images = step(images, strength)
            else:
                images = step(images.detach(), strength) + (images - images.detach())
        return images

    def create_pruning_context(self) -> ActivationPruning:
        """Return a context manager that prunes activations on the current thread."""
        return ActivationPruning(self.pruning_sample_ratio, self._rng)

    def wrap_network(self, network: Network) -> Network:
        """Return `network` with the transformations and pruning applied."""

        def run_defended(images: Tensor) -> Tensor:
            transformed = self.transform(images)
            with self.create_pruning_context() if self.pruning_sample_ratio else nullcontext():
                return network(transformed)

        return run_defended
