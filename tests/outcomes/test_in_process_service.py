"""The in-process service, against a real server."""

from itertools import pairwise

import numpy as np
import pytest

from attack_client.api import ACCOUNT_BANNED, ApiClient, KeyRejectedError
from attack_client.errors import AttackAbortedError
from attack_client.query_encoding import QueryFormat
from benchmarks.outcomes.in_process_service import InProcessService, SimulatedClock
from benchmarks.outcomes.served_model import ServedModel, load_classifier
from defense import Detector, MemoryStore
from tests.support.images import generate_distinct_images, generate_probes, load_pixels
from tests.support.service_client import MODEL


@pytest.fixture
def endpoints(service, key):
    """An (API, key) pair for the server, and one for the in-process service."""
    clock = SimulatedClock()
    model = ServedModel(load_classifier(MODEL, service.settings["data_dir"]))
    detector = Detector(bytes(16), store=MemoryStore(clock=clock), device="cpu")
    in_process = InProcessService(model, detector, clock)
    return [(ApiClient(service.http, 0), key), (in_process, in_process.create_account("test"))]


def classify_images(api, key, images, query_format=QueryFormat.UINT8, top_k=5):
    queries = np.stack(list(images)).astype(np.float32) / 127.5 - 1
    return api.classify_batch(key, queries, query_format, api.get_model_metadata(key), top_k)


def assert_same_predictions(actual, expected):
    assert [p.index for p in actual.predictions] == [p.index for p in expected.predictions]
    expected_scores = [p.score for p in expected.predictions]
    assert [p.score for p in actual.predictions] == pytest.approx(expected_scores, abs=1e-4)
    assert (actual.code, actual.scores_rounded) == (expected.code, expected.scores_rounded)


def test_metadata_and_top_k_limit_match(endpoints):
    expected, actual = (api.get_model_metadata(key) for api, key in endpoints)
    assert actual == expected
    for api, key in endpoints:
        with pytest.raises(AttackAbortedError, match="at most 5"):
            classify_images(api, key, [load_pixels()], top_k=6)


@pytest.mark.parametrize("query_format", QueryFormat)
def test_exact_scores_match(endpoints, query_format):
    images = list(generate_distinct_images(2))
    expected, actual = (classify_images(*each, images, query_format) for each in endpoints)
    for results in zip(actual, expected, strict=True):
        assert_same_predictions(*results)


def test_rounded_scores_match(endpoints):
    images = [np.maximum(load_pixels(), black_level) for black_level in range(1, 17)]
    expected, actual = (classify_images(*each, images) for each in endpoints)
    assert expected[-1].scores_rounded
    assert_same_predictions(actual[-1], expected[-1])


def test_ban_ends_the_batch_and_rejects_the_key(endpoints):
    for api, key in endpoints:
        results = classify_images(api, key, generate_probes(12, seed=1919))
        is_banned = [result.code == ACCOUNT_BANNED for result in results]
        assert (is_banned[0], is_banned[-1]) == (False, True)
        assert all(earlier <= later for earlier, later in pairwise(is_banned))
        assert not any(result.predictions for result in results if result.code)
        with pytest.raises(KeyRejectedError):
            api.get_model_metadata(key)
