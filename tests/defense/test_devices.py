"""Compares the batched GPU code with the CPU code. Without a GPU, torch runs it on the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from defense.features.device_encoder import DeviceEncoder
from defense.features.encoder import Encoder
from defense.similarity.knn import create_batched_scan, find_nearest, scan_on_cpu
from tests.support.images import generate_distinct_images

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))
pytestmark = pytest.mark.parametrize("device", ["cpu", GPU])


def map_concurrently(function, items):
    with ThreadPoolExecutor(48) as pool:
        return list(pool.map(function, items))


def test_concurrent_scans_return_precise_distances_per_caller(device):
    rng = np.random.default_rng(0)
    callers = [
        [(rows[-1] + np.float32(1e-4), rows) for rows in tables]
        for row_count in rng.integers(1, 300, 96)
        for tables in [
            [rng.normal(100, 1, (row_count, dimensions)).astype("f") for dimensions in (48, 16)]
        ]
    ]
    for scan in (scan_on_cpu, create_batched_scan(torch.device(device))):
        for searches, results in zip(callers, map_concurrently(scan, callers), strict=True):
            for (query, rows), distances in zip(searches, results, strict=True):
                expected_distances = np.linalg.norm(rows.astype(float) - query, axis=1)
                np.testing.assert_allclose(distances, expected_distances, rtol=1e-4)
                assert find_nearest(distances, 5) == expected_distances.argsort()[:5].tolist()


def test_device_encoder_matches_cpu_encoder_for_mixed_shapes_and_dtypes(device):
    images = [
        image[: 100 if index % 5 else 75].astype(np.float32) / 255 if index % 3 else image
        for index, image in enumerate(generate_distinct_images(60, side=100))
    ]
    batched = map_concurrently(
        DeviceEncoder(bytes(16), torch.device(device)).extract_features, images
    )
    for actual, expected in zip(
        batched, map(Encoder(bytes(16)).extract_features, images), strict=True
    ):
        assert actual.digest == expected.digest
        np.testing.assert_array_equal(actual.patches, expected.patches)
        np.testing.assert_allclose(actual.thumbnail, expected.thumbnail, atol=1 / 256)
        for name, embedding in expected.embeddings.items():
            np.testing.assert_allclose(actual.embeddings[name], embedding, atol=0.15)
