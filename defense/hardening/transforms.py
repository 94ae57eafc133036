"""Input transformations that remove small adversarial perturbations."""

import io
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from skimage.restoration import denoise_tv_bregman
from torch import Tensor
from torch.nn.functional import interpolate

from defense.features.pixels import Floats


def crop_randomly(images: Tensor, side_fraction: float, rng: np.random.Generator) -> Tensor:
    """Crop a random window with `side_fraction` of each side, and resize it to the input size."""
    size = images.shape[2:]
    height, width = (max(round(side * side_fraction), 1) for side in size)
    corners = rng.integers(0, (size[0] - height + 1, size[1] - width + 1), (len(images), 2))
    windows = [
        image[:, top : top + height, left : left + width]
        for image, (top, left) in zip(images, corners, strict=True)
    ]
    return interpolate(torch.stack(windows), size, mode="bilinear").clamp(0, 1)


def reduce_bit_depth(images: Tensor, bits: float) -> Tensor:
    """Quantize each channel to `bits` bits."""
    steps = (1 << int(bits)) - 1
    return (images * steps).round() / steps


def compress_jpeg(images: Tensor, quality: float) -> Tensor:
    """Encode each image as JPEG at `quality`, and decode it."""

    def compress_image(image: Floats) -> Floats:
        buffer, levels = io.BytesIO(), np.rint(image * 255).astype(np.uint8)
        Image.fromarray(levels).save(buffer, "JPEG", quality=int(quality))
        return np.asarray(Image.open(buffer), np.float32) / np.float32(255)

    return _map_images(images, compress_image)


def minimize_total_variation(images: Tensor, weight: float) -> Tensor:
    """Minimize the squared distance to each image plus `weight` times the total variation."""

    def denoise_image(image: Floats) -> Floats:
        denoised: Floats = denoise_tv_bregman(image, 1 / weight, max_num_iter=10, channel_axis=-1)
        return denoised

    return _map_images(images, denoise_image).clamp(0, 1)


def _map_images(images: Tensor, transform: Callable[[Floats], Floats]) -> Tensor:
    transformed = [transform(image) for image in images.permute(0, 2, 3, 1).cpu().numpy()]
    return torch.from_numpy(np.stack(transformed)).permute(0, 3, 1, 2).to(images)
