"""Image quilting: reconstructs an image entirely from patches of clean images."""

from collections.abc import Iterable

import faiss
import numpy as np
import torch
from sklearn.feature_extraction.image import extract_patches_2d
from torch import Tensor
from torch.nn.functional import fold, pad, unfold

from defense.features.pixels import Pixels, to_levels

_PATCH_SIDE, _STRIDE = 5, 4
_PATCHES_PER_IMAGE, _PATCHES_PER_CELL, _PROBED_CELLS = 250, 100, 2


class ImageQuilter:
    """A searchable index of clean patches."""

    def __init__(self, clean_images: Iterable[Pixels]) -> None:
        """Index patches of `clean_images`. Sampling is deterministic, so replicas agree."""
        sampled = [
            extract_patches_2d(
                to_levels(image) / 255,
                (_PATCH_SIDE, _PATCH_SIDE),
                max_patches=_PATCHES_PER_IMAGE,
                random_state=index,
            ).transpose(0, 3, 1, 2)
            for index, image in enumerate(clean_images)
        ]
        self._patches = np.unique(np.concatenate(sampled).reshape(-1, 3 * _PATCH_SIDE**2), axis=0)
        cell_count = max(len(self._patches) // _PATCHES_PER_CELL, 1)
        self._index = faiss.index_factory(
            3 * _PATCH_SIDE**2, f"IVF{cell_count},Flat" if cell_count > 1 else "Flat"
        )
        self._index.train(self._patches)
        self._index.add(self._patches)
        if cell_count > 1:
            faiss.extract_index_ivf(self._index).nprobe = _PROBED_CELLS

    def __call__(self, images: Tensor, neighbor_count: float, rng: np.random.Generator) -> Tensor:
        """Replace each patch with a random one of its nearest clean patches, and blend overlaps."""
        height, width = images.shape[2:]
        padding = (0, (_PATCH_SIDE - width) % _STRIDE, 0, (_PATCH_SIDE - height) % _STRIDE)
        padded = pad(images.cpu(), padding, "replicate")
        patches = unfold(padded, _PATCH_SIDE, stride=_STRIDE).transpose(1, 2)
        nearest = self._index.search(patches.flatten(0, 1).numpy(), int(neighbor_count))[1]
        result_counts = (nearest >= 0).sum(1)  # FAISS pads with -1 if a cell has too few.
        selected = nearest[np.arange(len(nearest)), rng.integers(np.maximum(result_counts, 1))]
        replacements = torch.from_numpy(self._patches[selected]).view(patches.shape).transpose(1, 2)
        total, count = (
            fold(tensor, padded.shape[2:], _PATCH_SIDE, stride=_STRIDE)
            for tensor in (replacements, torch.ones_like(replacements[:1]))
        )
        return (total / count)[:, :, :height, :width].clamp(0, 1).to(images)
