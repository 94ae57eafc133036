"""The adversarial program (paper, equation 1): tanh(W), masked to a frame around the image."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from attack_client.errors import AttackError

FloatArray = NDArray[np.float32]
"""Images are HxWx3 in -1..1, as in the paper, so a program of zeros is mid-gray."""

PIXEL_LEVEL = 2 / 255
"""One 8-bit level in the range -1..1."""


class Program(Protocol):
    """Turns images of the attacker's task into queries."""

    @property
    def image_size(self) -> int:
        """The side length S of the task's images."""

    @property
    def pixels(self) -> FloatArray:
        """The HxWx3 program without a task image."""

    def embed_images(self, images: NDArray[np.uint8]) -> FloatArray:
        """Return the NxHxWx3 queries, in -1..1, for NxSxSx3 `images`."""

    def to_arrays(self) -> dict[str, Any]:
        """Return the arrays that define the program, other than `pixels`, by stored name."""


class Frame:
    """The geometry of a program: a border around the task's image, which is centered.

    Args:
        input_size: The model's input height and width.
        image_size: The side length of the task's image, in pixels.
        grid_size: The side length of the grid of RGB weights; 0 for one weight per pixel.

    Raises:
        AttackError: `image_size` leaves no border.
    """

    def __init__(self, input_size: tuple[int, int], image_size: int, grid_size: int = 0) -> None:
        if image_size > (max_image_size := min(input_size) - 2):
            raise AttackError(
                f"The image size ({image_size}) must be at most {max_image_size} to leave a frame "
                f"in a model input of size {input_size}."
            )
        self.shape = (*input_size, 3)
        self.image_size = image_size
        top, left = ((side - image_size) // 2 for side in input_size)
        self.window = (slice(top, top + image_size), slice(left, left + image_size))
        self.mask = np.ones(self.shape, np.float32)
        self.mask[self.window] = 0
        self.weights_shape = (grid_size, grid_size, 3) if grid_size else self.shape
        self._interpolation_matrices = [
            _build_interpolation_matrix(side, grid_size) for side in input_size if grid_size
        ]

    def render_program(self, weights: FloatArray) -> FloatArray:
        """Return the HxWx3 program for `weights`, which is zero inside `window`."""
        return np.tanh(self.upsample_weights(weights)) * self.mask

    def build_program(self, weights: FloatArray) -> FrameProgram:
        return FrameProgram(self, self.render_program(weights))

    def upsample_weights(self, weights: FloatArray) -> FloatArray:
        """Interpolate the weight grid bilinearly to the input size."""
        if not self._interpolation_matrices:
            return weights
        return _apply_separable_transform(weights, *self._interpolation_matrices)

    def project_to_weights(self, pixel_gradient: FloatArray) -> FloatArray:
        """Backpropagate `pixel_gradient` through `upsample_weights`."""
        if not self._interpolation_matrices:
            return pixel_gradient
        transposes = (matrix.T for matrix in self._interpolation_matrices)
        return _apply_separable_transform(pixel_gradient, *transposes)


@dataclass(frozen=True)
class FrameProgram:
    """Fixed `pixels` around the task's image, which is unchanged."""

    frame: Frame
    pixels: FloatArray

    @property
    def image_size(self) -> int:
        return self.frame.image_size

    def embed_images(self, images: NDArray[np.uint8]) -> FloatArray:
        """Return the NxHxWx3 queries, in -1..1, for NxSxSx3 `images`."""
        queries = np.tile(self.pixels, (len(images), 1, 1, 1))
        queries[:, *self.frame.window] = images * np.float32(PIXEL_LEVEL) - 1
        return queries

    def to_arrays(self) -> dict[str, Any]:
        return {}


def _build_interpolation_matrix(pixel_count: int, grid_size: int) -> FloatArray:
    coordinates = (np.arange(pixel_count) + 0.5) * grid_size / pixel_count - 0.5
    distances = np.abs(coordinates.clip(0, grid_size - 1)[:, None] - np.arange(grid_size))
    return np.asarray(np.maximum(1 - distances, 0), np.float32)


def _apply_separable_transform(
    values: FloatArray, vertical: FloatArray, horizontal: FloatArray
) -> FloatArray:
    rows = (horizontal @ values).reshape(len(values), -1)
    return np.asarray(vertical @ rows).reshape(len(vertical), len(horizontal), 3)


def to_uint8(image: FloatArray) -> NDArray[np.uint8]:
    """Convert from -1..1 to 0..255, with rounding and clipping."""
    return np.asarray(np.rint((image + 1) * 127.5).clip(0, 255), np.uint8)
