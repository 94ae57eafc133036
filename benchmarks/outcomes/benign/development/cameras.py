"""Fixed cameras, simulated on real photos."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy.ndimage import gaussian_filter

from benchmarks.outcomes.benign.encoding import Format, encode_upload
from benchmarks.outcomes.benign.kind import Upload
from benchmarks.outcomes.benign.pixels import (
    SIDE,
    TENSOR_SIDE,
    Field,
    Levels,
    compute_radius,
    draw_noise,
    load_font,
    resize_square,
    to_image,
)
from benchmarks.outcomes.dataset import Dataset

_PRIVACY_MASKS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "gray": lambda region: Image.new("RGB", region.size, "gray"),
    "blur": lambda region: region.filter(ImageFilter.GaussianBlur(8)),
    "mosaic": lambda region: region.reduce(12).resize(region.size, Image.Resampling.NEAREST),
}


@dataclass(frozen=True)
class Camera:
    upload_format: Format = Format.PNG
    """With FLOAT32 the client resizes in floating point, which leaves noise below one level."""
    noise_rms_range: tuple[float, float] = (1, 10)
    side: int = SIDE
    noise_channel_count: int = 3
    noise_blur_sigma: float = 0.0
    """Correlates adjacent pixels' noise, as demosaicing and denoising do."""
    has_shot_noise: bool = False
    """Noise is stronger in the shadows and the corners."""
    has_flicker: bool = False
    has_shake: bool = False
    has_moving_object: bool = False
    has_timestamp: bool = False
    is_half_precision: bool = False
    """FLOAT32 tensors pass through float16."""
    privacy_mask: str | None = None
    """Hides the center: "gray", "blur" or "mosaic"."""

    def generate_frames(self, dataset: Dataset, rng: np.random.Generator) -> Iterator[Upload]:
        scene, moving_object = dataset.sample_images("photos", 2, rng)
        background = resize_square(scene, self.side)
        sprite = resize_square(moving_object, self.side // 4)
        noise_gain = _compute_shot_noise_gain(background) if self.has_shot_noise else 1.0
        noise_rms = rng.uniform(*self.noise_rms_range) * noise_gain
        quality = int(rng.integers(60, 96))
        mask_margin = int(self.side * rng.uniform(0.12, 0.3))
        for frame_index in count():
            frame = background.copy()
            if self.has_moving_object:
                left, top = frame_index * 3 % (self.side - len(sprite)), self.side * 3 // 8
                frame[top : top + len(sprite), left : left + len(sprite)] = sprite
            if self.has_shake:
                frame = _translate_frame(frame, *rng.normal(0, 0.6, 2))
            if self.has_flicker:
                frame *= 1 + 0.03 * np.sin(frame_index * 0.9) + rng.normal(0, 0.004, 3)
            image = to_image(frame + noise_rms * self._draw_sensor_noise(rng))
            self._draw_overlays(image, frame_index, mask_margin)
            yield self._encode_frame(image, quality)

    def _draw_sensor_noise(self, rng: np.random.Generator) -> Field:
        noise = draw_noise(rng, self.side, self.noise_channel_count)
        if self.noise_blur_sigma:
            noise = gaussian_filter(noise, self.noise_blur_sigma, axes=(0, 1))
            noise /= noise.std()
        return noise

    def _draw_overlays(self, image: Image.Image, frame_index: int, mask_margin: int) -> None:
        if self.has_timestamp:
            canvas = ImageDraw.Draw(image)
            canvas.rectangle((0, 0, self.side, 36), "black")
            timestamp = f"12:{frame_index // 60:02}:{frame_index % 60:02}"
            canvas.text((30, 22), timestamp, "red", load_font())
        if self.privacy_mask:
            box = (mask_margin, mask_margin, self.side - mask_margin, self.side - mask_margin)
            image.paste(_PRIVACY_MASKS[self.privacy_mask](image.crop(box)), box)

    def _encode_frame(self, image: Image.Image, quality: int) -> Upload:
        if self.upload_format is not Format.FLOAT32:
            return encode_upload(image, self.upload_format, quality=quality)
        size = (TENSOR_SIDE, TENSOR_SIDE)
        planes = [
            band.convert("F").resize(size, Image.Resampling.BILINEAR) for band in image.split()
        ]
        levels = np.dstack([np.asarray(plane) for plane in planes])
        tensor = np.asarray(encode_upload(levels, Format.FLOAT32))
        return tensor.astype(np.float16).astype(np.float32) if self.is_half_precision else tensor


def _compute_shot_noise_gain(scene: Levels) -> Field:
    vignetting_gain = 1 + 0.5 * compute_radius(side=len(scene)) ** 2
    return np.asarray(vignetting_gain * np.sqrt(60 / (scene + 20)))


def _translate_frame(frame: Levels, x_offset: float, y_offset: float) -> Levels:
    image, matrix = to_image(frame), (1, 0, x_offset, 0, 1, y_offset)
    moved = image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    return np.array(moved, np.float32)


CAMERAS = {
    "fixed camera, color noise, PNG": Camera(),
    "fixed camera, color noise, JPEG": Camera(Format.JPEG),
    "fixed camera, gray noise, PNG": Camera(noise_channel_count=1),
    "fixed camera, gray noise, JPEG": Camera(Format.JPEG, noise_channel_count=1),
    "low-noise camera, PNG": Camera(Format.PNG, (0.15, 0.6)),
    "low-noise camera, JPEG": Camera(Format.JPEG, (0.15, 0.6)),
    "low-noise camera, resized as floats": Camera(Format.FLOAT32, (0.2, 0.5), 3 * TENSOR_SIDE),
    "low-noise camera, half precision": Camera(
        Format.FLOAT32, (0.15, 0.4), TENSOR_SIDE, is_half_precision=True
    ),
    **{f"{side}-pixel camera, PNG": Camera(side=side) for side in (16, 32, 48, 96)},
    "48-pixel camera, JPEG": Camera(Format.JPEG, side=48),
    "night camera": Camera(noise_rms_range=(12, 30), has_shot_noise=True),
    "camera with shot noise, PNG": Camera(has_shot_noise=True),
    "camera with shot noise, JPEG": Camera(Format.JPEG, has_shot_noise=True),
    "camera with correlated noise": Camera(noise_blur_sigma=1.5),
    "flickering camera": Camera(noise_rms_range=(0.3, 3), has_flicker=True),
    "shaking camera": Camera(Format.JPEG, has_shake=True),
    "camera with a moving object, PNG": Camera(has_moving_object=True),
    "camera with a moving object, JPEG": Camera(Format.JPEG, has_moving_object=True),
    "camera with a moving object, GIF": Camera(Format.GIF, (0.5, 3), has_moving_object=True),
    "noiseless animation": Camera(Format.PNG, (0, 0), has_moving_object=True, has_timestamp=True),
    "still image with a timestamp": Camera(Format.PNG, (0, 0), has_timestamp=True),
    "camera with a timestamp": Camera(has_timestamp=True),
    **{f"camera with a {mask} privacy mask": Camera(privacy_mask=mask) for mask in _PRIVACY_MASKS},
    "moving object behind a blur": Camera(has_moving_object=True, privacy_mask="blur"),
}
