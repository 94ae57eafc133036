"""Blacklight and PIHA, against direct implementations of their definitions."""

import hashlib
from itertools import product

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.color import rgb2hsv
from skimage.feature import local_binary_pattern

from benchmarks.outcomes.baselines.blacklight import Blacklight
from benchmarks.outcomes.baselines.piha import Piha, compute_perceptual_hash
from tests.support.images import generate_distinct_images, load_pixels, quantize_levels

DETECTOR_FACTORIES = {"Blacklight": lambda: Blacklight(b"secret", (224, 224)), "PIHA": Piha}


@pytest.fixture(params=DETECTOR_FACTORIES)
def detector(request):
    return DETECTOR_FACTORIES[request.param]()


def compute_sha256_fingerprint(image, salt):
    values = np.around((image + salt) % 255 / 50).astype(np.uint8).tobytes()
    windows = (values[start : start + 50] for start in range(0, len(values) - 49, 25))
    return sorted({hashlib.sha256(window).digest() for window in windows})[-50:]


def test_near_duplicate_from_another_account_is_refused_without_a_ban(detector):
    image, other_image = generate_distinct_images(2)
    edited_image = image.copy()
    edited_image[:10, :10] = 0
    queries = [("first", image), ("second", edited_image), ("second", other_image)]
    assert [detector.check(*query).action for query in queries] == ["allow", "refuse", "allow"]


def test_refused_queries_enter_the_history(detector):
    """The last query differs entirely from the first, and only slightly from its predecessor."""
    image, final_image = generate_distinct_images(2)
    actions = []
    for top, left in product(range(0, 224, 7), range(0, 224, 56)):
        patch = np.s_[top : top + 7, left : left + 56]
        image[patch] = final_image[patch]
        actions.append(detector.check("account", image).action)
    assert actions == ["allow"] + ["refuse"] * 127


def test_blacklight_shares_as_many_hashes_as_with_sha256():
    rng, image = np.random.default_rng(0), load_pixels()
    shared_counts, expected_counts = [], []
    for secret in range(12):
        detector = Blacklight(bytes([secret]), (224, 224))
        pair = (image, quantize_levels(image + rng.normal(0, 0.7, image.shape)))
        shared_counts.append(len(np.intersect1d(*map(detector.compute_fingerprint, pair))))
        first, second = (compute_sha256_fingerprint(each, detector.salt) for each in pair)
        expected_counts.append(len(set(first) & set(second)))
    assert 15 < np.mean(expected_counts) < 35  # Near the threshold, where a bias would matter.
    assert np.mean(shared_counts) == pytest.approx(np.mean(expected_counts), abs=3)


def test_piha_hash_matches_scikit_image():
    for image in generate_distinct_images(3):
        blurred = gaussian_filter(image / 255, 1, mode="mirror", radius=1, axes=(0, 1))
        hue = np.rint(rgb2hsv(blurred)[..., 0] * 180).astype(np.int32)
        expected = local_binary_pattern(hue.reshape(32, 7, 32, 7).sum((1, 3)), 8, 1).ravel()
        assert np.mean(compute_perceptual_hash(image) == expected) > 0.98
