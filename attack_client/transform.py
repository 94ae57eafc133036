"""A program that recolors, scales, rotates and tiles the task's image.

A frame leaves the image unchanged, and has too many weights to learn from five scores. This
program has under 30 parameters, each with a large effect on the model's top labels. It combines
no pixels except to sharpen and resample, so the model still does the classification.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from attack_client.program import PIXEL_LEVEL, FloatArray

_PARAMETER_SCALES = {
    "inversion": [1.0],
    "color_matrix": [0.3, 0.45, 0.45] * 3,
    "log_contrast": [0.5],
    "log_sharpness": [0.7],
    "brightness": [0.7],
    "tint": [0.3] * 3,
    "field_strength": [0.5],
    "log_size": [0.35],
    "log_aspect_ratio": [0.25],
    "rotation": [0.8],
    "shear": [0.2],
    "shift": [0.1] * 2,
    "tiling": [1.0],
    "edge_padding": [1.0],
    "frame_brightness": [0.7],
    "frame_tint": [0.4] * 3,
}
"""The effect of a unit step in each parameter. The order is part of the file format."""
_SCALES = torch.tensor([scale for scales in _PARAMETER_SCALES.values() for scale in scales])
PARAMETER_COUNT = len(_SCALES)

_PRIOR_MEANS = {"log_sharpness": -0.4, "log_size": -0.7, "tiling": 0.6}
_BASE_CONTRAST = 0.8
_MIN_TILING = 0.6
_MIN_EDGE_PADDING = 0.3
_SHARPENING_GRID_SIZE = 12
_WHITENING_REGULARIZATION = 0.02
"""Relative to the largest color variance. Limits the amplification of color noise."""


class TransformWeights[T: (FloatArray, Tensor)](NamedTuple):
    """The trainable values. All zeros gives the image in its own colors, filling the input."""

    parameters: T
    """`PARAMETER_COUNT` values, each with a prior of unit variance."""
    gain_field: T
    """3xSxS: scales each pixel of the task's image."""
    offset_field: T
    """3xSxS: is added to each pixel of the task's image."""


@dataclass(frozen=True)
class TransformProgram:
    """Maps SxS task images to queries of `input_size`."""

    input_size: tuple[int, int]
    mean_color: FloatArray
    color_covariance: FloatArray
    weights: TransformWeights[FloatArray]

    @classmethod
    def from_images(cls, images: NDArray[np.uint8], input_size: tuple[int, int]) -> Self:
        """Return a program with zero weights, normalized to the colors of NxSxSx3 `images`."""
        colors = images[:200, ::3, ::3].reshape(-1, 3) * np.float32(PIXEL_LEVEL) - 1
        field = np.zeros((3, *images.shape[1:3]), np.float32)
        weights = TransformWeights(np.zeros(PARAMETER_COUNT, np.float32), field, field)
        covariance = np.cov(colors.T) + PIXEL_LEVEL**2 * np.eye(3)
        mean_color = colors.mean(0, np.float64).astype(np.float32)
        return cls(input_size, mean_color, covariance.astype(np.float32), weights)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Invert `to_arrays`."""
        height, width = arrays["input_size"].tolist()
        weights = TransformWeights(arrays["parameters"], arrays["gain"], arrays["offset"])
        return cls((height, width), arrays["mean_color"], arrays["color_covariance"], weights)

    def to_arrays(self) -> dict[str, Any]:
        """Return the program's arrays. The keys are the file format."""
        return {
            "input_size": np.array(self.input_size),
            "mean_color": self.mean_color,
            "color_covariance": self.color_covariance,
            "parameters": self.weights.parameters,
            "gain": self.weights.gain_field,
            "offset": self.weights.offset_field,
        }

    @property
    def image_size(self) -> int:
        return int(self.weights.gain_field.shape[-1])

    @property
    def pixels(self) -> FloatArray:
        """The query for an image of the mean color."""
        color = np.rint((self.mean_color + 1) / PIXEL_LEVEL).astype(np.uint8)
        return np.asarray(self.embed_images(np.tile(color, (1, *[self.image_size] * 2, 1)))[0])

    def embed_images(self, images: NDArray[np.uint8]) -> FloatArray:
        """Return the NxHxWx3 queries, in -1..1, for NxSxSx3 `images`."""
        weights = TransformWeights[Tensor](*map(torch.tensor, self.weights))
        return self.render_queries(images, weights).permute(0, 2, 3, 1).contiguous().numpy()

    def render_queries(
        self, images: NDArray[np.uint8], weights: TransformWeights[Tensor]
    ) -> Tensor:
        """Return Nx3xHxW queries, differentiable with respect to `weights`."""
        sizes = [len(scales) for scales in _PARAMETER_SCALES.values()]
        values = dict(
            zip(_PARAMETER_SCALES, (weights.parameters * _SCALES).split(sizes), strict=True)
        )
        colors = self._recolor_images(to_tensor(images), values)
        field_strength = (1 + values["field_strength"]).clamp(min=0)
        offset = (values["brightness"] + values["tint"])[:, None, None]
        colors = colors * (1 + field_strength * weights.gain_field)
        colors = (colors + (offset + field_strength * weights.offset_field)).tanh()
        return self._warp_images(colors, values)

    def _recolor_images(self, images: Tensor, values: dict[str, Tensor]) -> Tensor:
        # Random color mixing acts on whitened colors, so that it reveals faint differences in hue.
        variances, axes = np.linalg.eigh(self.color_covariance)
        axes *= np.where(axes[0] < 0, -1, 1)  # LAPACK builds differ in the signs of eigenvectors.
        deviations = np.sqrt(variances + _WHITENING_REGULARIZATION * variances[-1])
        whitening = torch.from_numpy((axes / deviations).T[::-1].astype(np.float32))
        identity = torch.eye(3) * float(_BASE_CONTRAST / np.sqrt(variances.mean()))
        matrix = (-identity if values["inversion"] > 0 else identity) + (
            values["color_matrix"].view(3, 3) @ whitening
        )
        centered = images - torch.tensor(self.mean_color)[:, None, None]
        colors = torch.einsum("oc,nchw->nohw", matrix * values["log_contrast"].exp(), centered)
        blurred = functional.adaptive_avg_pool2d(colors, _SHARPENING_GRID_SIZE)
        blurred = functional.interpolate(blurred, colors.shape[2:], mode="bilinear")
        return blurred.lerp(colors, values["log_sharpness"].exp())

    def _warp_images(self, images: Tensor, values: dict[str, Tensor]) -> Tensor:
        cosine, sine = values["rotation"].cos(), values["rotation"].sin()
        rotation = torch.cat([cosine, values["shear"] - sine, sine, cosine]).view(2, 2)
        log_aspect_ratio = values["log_aspect_ratio"]
        scales = (torch.cat([log_aspect_ratio, -log_aspect_ratio]) - values["log_size"]).exp()
        matrix = torch.cat([scales[:, None] * rotation, values["shift"][:, None]], 1)
        grid = functional.affine_grid(matrix[None], [1, 3, *self.input_size], align_corners=False)
        if values["tiling"] > _MIN_TILING:
            grid = (grid * (1 + values["tiling"]) + 1) % 2 - 1
        frame_color = (values["frame_brightness"] + values["frame_tint"]).tanh()[:, None, None]
        # The batch is folded into the channels, because all images share one grid.
        warped = functional.grid_sample(
            (images - frame_color).flatten(0, 1)[None],
            grid,
            padding_mode="border" if values["edge_padding"] > _MIN_EDGE_PADDING else "zeros",
            align_corners=False,
        )
        return warped.view(len(images), 3, *self.input_size) + frame_color


def to_tensor(images: NDArray[np.uint8]) -> Tensor:
    """Convert NxHxWx3 `images` in 0..255 to Nx3xHxW in -1..1."""
    return torch.tensor(images).permute(0, 3, 1, 2).contiguous() * PIXEL_LEVEL - 1


def sample_parameters(rng: np.random.Generator) -> FloatArray:
    """Draw from the prior, in which most images are reduced, and half are tiled."""
    names = [name for name, scales in _PARAMETER_SCALES.items() for _ in scales]
    means = [_PRIOR_MEANS.get(name, 0) for name in names]
    return rng.normal(means, 1).astype(np.float32)
