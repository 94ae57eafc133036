"""The features extracted from one query, and their stored representation."""

from functools import cached_property
from typing import Any

import numpy as np

from defense.features.noise import OPPONENT_BASIS, compute_mixed_differences
from defense.features.pixels import Floats, Pixels
from defense.features.sampling import BORDER, CENTER, PATCH_COUNT
from defense.features.statistics import compute_quantile, mean, remove_patch_means, row_rms

THUMBNAIL_SIDE = 16
FIXED_POINT_SCALE = 256
"""Thumbnails and points are stored as integers, in units of 1/256 of an 8-bit level."""

EMBEDDING_DIMENSIONS = {"global": 48, "frame": 32, "texture": 32, "center": 16}
"""The embeddings used for neighbor search, and their dimensions.

They project the thumbnail, the border patches, the detail of the inner patches and the center
patches. Their L2 distances estimate RMS differences in 8-bit levels.
"""

FEATURE_FIELDS = [
    ("digest", "<u8"),
    *((name, "<f4", size) for name, size in EMBEDDING_DIMENSIONS.items()),
    ("thumbnail", "<u2", (THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3)),
    ("points", "<u2", (PATCH_COUNT, 12)),
    ("cells", "u1", (PATCH_COUNT, 2, 8, 3)),
]
"""The record fields that store a query's features."""

_DOWNSAMPLING_MATRIX = np.tile(np.kron(np.eye(8).repeat(2, 0), np.eye(3) / 4), (2, 1)).astype(
    np.float32
)
_OPPONENT_MEAN_MATRIX = np.tile(np.eye(3, dtype=np.float32).repeat(15, 0) / 45, (3, 1))


class QueryFeatures:
    """The features of one query. Arrays are float32, in 8-bit levels (0..255)."""

    def __init__(self, digest: int, levels: Pixels, thumbnail: Floats, patches: Floats) -> None:
        self.digest = digest
        self._levels = levels
        self.embeddings: dict[str, Floats] = {}
        self.cache: dict[object, Any] = {}
        """Results memoized by `cache_per_query`."""
        self.thumbnail = _round_to_fixed_point(thumbnail)
        """THUMBNAIL_SIDE x THUMBNAIL_SIDE x 3 block means."""
        self.patches = patches
        """PATCH_COUNT x 4 x 16 x 3 pixels. They are not stored."""
        points, is_uint8 = patches[:, 1:3, 7:9].reshape(PATCH_COUNT, 12), levels.dtype == np.uint8
        self.points = points if is_uint8 else _round_to_fixed_point(points)
        """PATCH_COUNT x 12: a 2x2 pixel sample of each patch, at fixed-point precision."""
        self.is_off_grid = not is_uint8 and bool((self.points != np.rint(self.points)).any())
        """Whether any point has a fractional 8-bit level."""
        downsampled = patches.reshape(2 * PATCH_COUNT, -1).dot(_DOWNSAMPLING_MATRIX)
        self.cells: Floats = np.rint(downsampled).reshape(PATCH_COUNT, 2, 8, 3)
        """The patches downsampled by 2, a scale at which noise survives resizing and JPEG."""
        self.detail = remove_patch_means(self.cells)
        """The cells minus each patch's mean color."""
        self.detail_rms = row_rms(self.detail.reshape(PATCH_COUNT, -1))
        """The RMS of each patch's detail."""
        self.chroma_rms = row_rms(
            (self.detail.reshape(-1, 3) @ OPPONENT_BASIS[:, 2]).reshape(PATCH_COUNT, -1)
        )
        """The RMS of each patch's detail along the green-magenta axis."""
        self._mixed_differences = compute_mixed_differences(patches)
        self.high_pass_rms = np.sqrt(
            np.square(self._mixed_differences).reshape(PATCH_COUNT, -1).dot(_OPPONENT_MEAN_MATRIX)
        )
        """PATCH_COUNT x 3: the RMS of `high_pass`, which for white noise is the noise RMS."""
        border_colors = self.cells[BORDER, 0, 4]
        self.border_steps = border_colors[1:] - border_colors[:-1]
        """The color difference between consecutive border patches."""

    @cached_property
    def high_pass(self) -> Floats:
        """PATCH_COUNT x 3 x 45: each patch's mixed differences along the opponent axes."""
        return self._mixed_differences.swapaxes(1, 2).reshape(PATCH_COUNT, 3, -1)

    @cached_property
    def has_glare(self) -> bool:
        """Whether the center is bright enough to suppress visible sensor noise."""
        center = self.cells[CENTER]
        return compute_quantile(center, 0.7) > 225 or mean(center) > 2 * mean(self.cells[BORDER])

    def has_fine_detail(self, low_pass_ratio: float) -> bool:
        """Return whether the query has finer detail than an upscaled noisy image would.

        Args:
            low_pass_ratio: The fraction of the noise RMS that remains after downsampling.
        """
        upscaled_ratio = 0.1 if low_pass_ratio > 0.7 else 0.22
        excess_detail = self.high_pass_rms[:, 0] - upscaled_ratio * self.detail_rms
        return compute_quantile(excess_detail, 0.92) > 0.42

    @property
    def has_sharp_edge(self) -> bool:
        """Whether a scan line crosses an edge that is too sharp for an upscaled image.

        Patches run parallel to the sides, so they rarely cross the edge of an embedded image.
        """
        for image in (self._levels, self._levels.swapaxes(0, 1)):
            lines = image[len(image) // 3 :: len(image) // 6][:3].mean(2, np.float32)
            gradients = np.abs(np.diff(lines))
            if (gradients[:, 2:-2] > 5 * np.maximum(gradients[:, :-4], gradients[:, 4:]) + 8).any():
                return True
        return False

    def to_record(self, dtype: np.dtype[np.void]) -> np.ndarray:
        """Return a record of `dtype` with `FEATURE_FIELDS` set and all other fields zero."""
        record = np.zeros((), dtype)
        record["digest"] = self.digest
        for name, embedding in self.embeddings.items():
            record[name] = embedding
        record["thumbnail"] = self.thumbnail * FIXED_POINT_SCALE
        record["points"] = self.points * FIXED_POINT_SCALE
        record["cells"] = self.cells
        return record


def _round_to_fixed_point(levels: Floats) -> Floats:
    """Round to the stored precision, so that equal pixels have a difference of exactly 0."""
    return np.asarray(np.rint(levels * FIXED_POINT_SCALE) / FIXED_POINT_SCALE, np.float32)
