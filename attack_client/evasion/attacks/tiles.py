"""A low-resolution search space for perturbations."""

import numpy as np

from attack_client.program import FloatArray


class TileGrid:
    """Divides an image into tiles, with one value per tile and channel.

    Args:
        image_shape: The image's height, width and channel count.
        grid_size: The number of tiles along each axis; 0 for one tile per pixel.
        is_gray: Whether the channels share one value.
    """

    def __init__(self, image_shape: tuple[int, ...], grid_size: int, is_gray: bool = False) -> None:
        height, width, channel_count = image_shape
        row_count, column_count = (min(grid_size or side, side) for side in (height, width))
        self.shape = (row_count, column_count, 1 if is_gray else channel_count)
        self._image_shape = image_shape
        self._tile_heights = np.bincount(np.arange(height) * row_count // height)
        self._tile_widths = np.bincount(np.arange(width) * column_count // width)

    def upsample(self, values: FloatArray) -> FloatArray:
        """Return a read-only array of the image's shape, from `values` of the grid's shape."""
        if self.shape[:2] != self._image_shape[:2]:
            values = values.repeat(self._tile_widths, 1).repeat(self._tile_heights, 0)
        return np.broadcast_to(values, self._image_shape)


def sample_signs(shape: tuple[int, ...], rng: np.random.Generator) -> FloatArray:
    """Return independent, uniformly distributed values of -1 and 1."""
    return rng.choice(np.array([-1, 1], np.float32), shape)
