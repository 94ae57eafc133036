"""A tiny generated directory with the layout of the benchmark's evaluation data."""

import numpy as np
from PIL import Image

IMAGE_COUNTS = {
    "photos/first": 5,
    "photos/second": 3,
    "objects/first": 6,
    "tasks/ham10000/test": 3,
    "tasks/ham10000/train": 3,
    "tasks/retinopathy/train": 6,
    "honest/cctv": 6,
    "honest/film": 6,
    "honest/robot": 6,
    "honest/invoices": 6,
    "honest/products": 6,
    "honest/xray": 6,
}


def write_dataset_directory(directory):
    rng = np.random.default_rng(0)
    for subdirectory, image_count in IMAGE_COUNTS.items():
        (directory / subdirectory).mkdir(parents=True)
        suffix = "png" if subdirectory == "honest/robot" else "jpg"
        for index in range(image_count):
            image = Image.fromarray(rng.integers(0, 256, (6, 8, 3), np.uint8)).resize((64, 48))
            if subdirectory == "honest/products":
                image = image.crop((-16, -16, 80, 64)).point(lambda level: 255 - level)
            image.save(directory / subdirectory / f"{index}.{suffix}")
    return directory
