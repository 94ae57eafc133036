"""A GPU implementation of `Encoder` that batches queries across accounts."""

from itertools import groupby

import numpy as np
import torch

from defense.features.encoder import Encoder, compute_pooling_indexes
from defense.features.pixels import Floats, Pixels
from defense.features.query_features import THUMBNAIL_SIDE, QueryFeatures
from defense.features.sampling import PATCH_COUNT
from defense.features.statistics import remove_patch_means
from defense.runtime.batching import DynamicBatcher

_THUMBNAIL_SHAPE, _CELLS_SHAPE = (THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), (PATCH_COUNT, 2, 8, 3)
_Encoding = tuple[Floats, Floats, Floats]
"""The thumbnail, the patches and the concatenated embeddings of one query."""


class DeviceEncoder(Encoder):
    """Computes the same features as `Encoder`, in dynamic batches on `device`."""

    def __init__(self, secret: bytes, device: torch.device) -> None:
        super().__init__(secret)
        self._device = device
        self._batcher = DynamicBatcher(self._encode_batch)
        # The projection is linear, so each row of its matrix is the image of a unit vector.
        thumbnail_size, rows = int(np.prod(_THUMBNAIL_SHAPE)), []
        for index in range(feature_count := thumbnail_size + int(np.prod(_CELLS_SHAPE))):
            unit_vector = np.eye(1, feature_count, index, np.float32)[0]
            cells = unit_vector[thumbnail_size:].reshape(_CELLS_SHAPE)
            rows.append(
                self._project(
                    unit_vector[:thumbnail_size].reshape(_THUMBNAIL_SHAPE),
                    cells,
                    remove_patch_means(cells),
                )
            )
        # Use float64, because the host application may have enabled TF32 for float32 products.
        self._projection = torch.from_numpy(np.stack(rows)).to(device, torch.float64)

    def _encode(self, digest: int, levels: Pixels) -> tuple[QueryFeatures, Floats]:
        thumbnail, patches, embeddings = self._batcher(levels)
        return QueryFeatures(digest, levels, thumbnail, patches), embeddings

    def _encode_batch(self, images: list[Pixels]) -> list[_Encoding]:
        groups = groupby(images, lambda image: image.shape)
        return [
            encoding for _, group in groups for encoding in self._encode_same_shape(list(group))
        ]

    def _encode_same_shape(self, images: list[Pixels]) -> list[_Encoding]:
        image_count, (height, width, _) = len(images), images[0].shape
        levels, rows, columns, patch_indexes = (
            torch.from_numpy(array).to(self._device)
            for array in (
                np.stack(images),
                *compute_pooling_indexes(height, width),
                self._get_patch_indexes(height, width),
            )
        )
        bands = levels.flatten(2)[:, rows].sum(2, dtype=torch.float64)
        blocks = bands[:, :, columns].reshape(image_count, THUMBNAIL_SIDE, THUMBNAIL_SIDE, -1, 3)
        thumbnails = blocks.mean(3) / rows.shape[1]
        patches = levels.flatten(1)[:, patch_indexes].float()
        cells = patches.reshape(image_count, PATCH_COUNT, 2, 2, 8, 2, 3).mean((3, 5)).round()
        embeddings = torch.cat([thumbnails.flatten(1), cells.flatten(1)], 1) @ self._projection
        arrays = (tensor.float().cpu().numpy() for tensor in (thumbnails, patches, embeddings))
        return list(zip(*arrays, strict=True))
