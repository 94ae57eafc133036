"""The default similarity encoder: secret sampling and a secret projection, with no training."""

import hashlib
from functools import lru_cache, partial
from itertools import accumulate, pairwise

import numpy as np
import xxhash
from numpy.typing import NDArray

from defense.features.pixels import Floats, Pixels, as_levels
from defense.features.query_features import EMBEDDING_DIMENSIONS, THUMBNAIL_SIDE, QueryFeatures
from defense.features.sampling import (
    BORDER,
    CENTER,
    INNER,
    compute_patch_indexes,
    derive_uniform_values,
)
from defense.features.statistics import mean

_FEATURE_COUNTS = [
    THUMBNAIL_SIDE * THUMBNAIL_SIDE * 3,
    *(48 * (region.stop - region.start) for region in (BORDER, INNER, CENTER)),
]
_SEEDS = ("picture", "frame", "texture", "subject")
"""Frozen: together with the secret, these strings derive each embedding's projection."""
_EMBEDDING_SLICES = [
    slice(*bounds) for bounds in pairwise(accumulate(EMBEDDING_DIMENSIONS.values(), initial=0))
]


class Encoder:
    """Extracts `QueryFeatures` on the CPU, at pixel positions derived from `secret`."""

    def __init__(self, secret: bytes) -> None:
        self.digest = hashlib.sha256(b"digest" + secret).hexdigest()
        self._get_patch_indexes = lru_cache(maxsize=16)(partial(compute_patch_indexes, secret))
        self._permutation, self._signs, self._bucket_offsets = _build_count_sketch(secret)

    def extract_features(self, image: Pixels) -> QueryFeatures:
        """Return the features of `image`.

        Raises:
            ValueError: `image` has an invalid shape, dtype or range.
        """
        levels = as_levels(image)
        digest = xxhash.xxh3_64_intdigest(np.ascontiguousarray(image).data, levels.shape[1])
        features, embeddings = self._encode(digest, levels)
        features.embeddings.update(
            zip(EMBEDDING_DIMENSIONS, (embeddings[span] for span in _EMBEDDING_SLICES), strict=True)
        )
        return features

    def _encode(self, digest: int, levels: Pixels) -> tuple[QueryFeatures, Floats]:
        patches = levels.take(self._get_patch_indexes(*levels.shape[:2])).astype(np.float32)
        features = QueryFeatures(digest, levels, _compute_thumbnail(levels), patches)
        return features, self._project(features.thumbnail, features.cells, features.detail)

    def _project(self, thumbnail: Floats, cells: Floats, cell_detail: Floats) -> Floats:
        """Return the concatenated embeddings, mean-centered to be invariant to brightness."""
        centered_thumbnail, border, center = (
            part - mean(part) for part in (thumbnail, cells[BORDER], cells[CENTER])
        )
        features = np.concatenate((centered_thumbnail, border, cell_detail[INNER], center), None)
        return np.add.reduceat(features.take(self._permutation) * self._signs, self._bucket_offsets)


def _compute_thumbnail(levels: Pixels) -> Floats:
    """Average-pool `levels`. Sums of 8-bit values are exact, so equal blocks get equal means."""
    rows, columns = compute_pooling_indexes(*levels.shape[:2])
    bands = levels if rows.size == len(levels) else levels.take(rows, 0)
    bands = bands.reshape(*rows.shape, -1)
    fits_uint16 = levels.dtype == np.uint8 and rows.shape[1] < 256
    sums = bands.sum(1, np.uint16 if fits_uint16 else np.float32).astype(np.float32)
    blocks = sums if columns.size == sums.shape[1] else sums.take(columns, 1)
    blocks = blocks.reshape(THUMBNAIL_SIDE * THUMBNAIL_SIDE, -1)
    channel_sums = blocks.dot(_build_channel_sum_matrix(blocks.shape[1] // 3))
    means = channel_sums / (rows.shape[1] * blocks.shape[1] // 3)
    return np.asarray(means).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3)


@lru_cache(maxsize=16)
def compute_pooling_indexes(height: int, width: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the row indexes of each band of blocks, and a row's value indexes in block order.

    Every pixel belongs to a block. Some are repeated so that all blocks have the same size.
    """
    rows, columns = _split_into_blocks(height), _split_into_blocks(width)
    return rows, (3 * columns[..., None] + np.arange(3)).ravel()


def _split_into_blocks(pixel_count: int) -> NDArray[np.intp]:
    """Return the pixel indexes along one axis, as THUMBNAIL_SIDE rows of equal length."""
    padded_count = THUMBNAIL_SIDE * -(-pixel_count // THUMBNAIL_SIDE)
    return np.arange(padded_count).reshape(THUMBNAIL_SIDE, -1) * pixel_count // padded_count


@lru_cache(maxsize=16)
def _build_channel_sum_matrix(pixel_count: int) -> Floats:
    """Return the matrix that sums `pixel_count` interleaved RGB pixels per channel."""
    return np.tile(np.eye(3, dtype=np.float32), (pixel_count, 1))


def _build_count_sketch(secret: bytes) -> tuple[NDArray[np.intp], Floats, NDArray[np.intp]]:
    """Return the permutation, signs and bucket offsets of a count sketch keyed by `secret`.

    It preserves distances as well as a dense projection does, at one multiplication per feature.
    """
    permutation, signs, bucket_offsets, offset = [], [], [], 0
    for seed, dimensions, feature_count in zip(
        _SEEDS, EMBEDDING_DIMENSIONS.values(), _FEATURE_COUNTS, strict=True
    ):
        samples = derive_uniform_values(secret, seed, 2 * feature_count)
        sort_keys, sign_samples = samples.reshape(2, feature_count)
        permutation.append(offset + sort_keys.argsort(kind="stable"))
        signs.append(np.where(sign_samples < 0.5, -1, 1) / feature_count**0.5)
        bucket_offsets.append(offset + np.arange(dimensions) * feature_count // dimensions)
        offset += feature_count
    return (
        np.concatenate(permutation),
        np.concatenate(signs, dtype="f"),
        np.concatenate(bucket_offsets),
    )
