"""The service's decoder and classifier, with scores memoized by image digest."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
import xxhash

from defense.features.pixels import Floats, Pixels
from service.images.arrays import check_array
from service.images.files import decode_file
from service.images.uploads import Upload
from service.inference.classifier import Classifier, create_classifier
from service.settings import Settings

DEFAULT_SETTINGS = Settings.model_construct()
"""The service's defaults, unaffected by PROBEWALL_ variables."""


class ServedModel:
    """Runs the model once per distinct image, so that the defenses of one trial share the cost."""

    def __init__(self, classifier: Classifier) -> None:
        self.metadata = classifier.metadata
        self.preprocessing = classifier.metadata.preprocessing
        self.input_size = (self.preprocessing.height, self.preprocessing.width)
        self._classifier = classifier
        self._scores_by_digest: dict[int, Floats] = {}

    def decode_upload(self, upload: Upload) -> Pixels:
        """Return the model's input for an image file or a tensor.

        Raises:
            ApiError: The service would reject `upload`.
        """
        if isinstance(upload, bytes):
            return decode_file(upload, self.preprocessing, DEFAULT_SETTINGS.max_megapixels * 1e6)
        return check_array(upload)

    def compute_scores(self, image: Pixels) -> Floats:
        """Return the model's true probability for each label."""
        digest = xxhash.xxh3_128_intdigest(np.ascontiguousarray(image).data)
        if digest not in self._scores_by_digest:
            self._scores_by_digest[digest] = self._classifier.compute_scores(image)
        return self._scores_by_digest[digest]


@cache
def load_classifier(model_name: str, output_directory: Path) -> Classifier:
    """Return the service's single-threaded CPU classifier, exported under `output_directory`.

    Raises:
        SetupError: The model cannot be loaded.
    """
    overrides = {"model": model_name, "data_dir": output_directory, "threads": 1, "device": "cpu"}
    return create_classifier(DEFAULT_SETTINGS.model_copy(update=overrides), torch.device("cpu"))
