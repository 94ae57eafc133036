"""An uploaded image, before decoding."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from service.errors import TooLargeError

Upload = bytes | NDArray[Any]
"""An image file, or one HxWx3 array whose values are not yet checked."""


def count_bytes(uploads: Iterable[Upload]) -> int:
    return sum(len(upload) if isinstance(upload, bytes) else upload.nbytes for upload in uploads)


def check_image_count(image_count: int, max_images: int) -> None:
    """Raise TooLargeError if `image_count` exceeds `max_images`."""
    if image_count > max_images:
        hint = " Send several to /v1/classify/batch." if max_images == 1 else ""
        raise TooLargeError(
            "too_many_images",
            f"The request contains more images than the {max_images} allowed.{hint}",
        )
