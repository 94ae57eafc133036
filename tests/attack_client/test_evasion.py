"""The evasion attacks, against an in-process linear model with a non-square input."""

import sys
from itertools import count
from math import log

import numpy as np
import pytest
from scipy.special import softmax

from attack_client.api import (
    ACCOUNT_BANNED,
    QUERY_REFUSED,
    ModelMetadata,
    Prediction,
    Preprocessing,
    QueryResult,
)
from attack_client.errors import AttackError
from attack_client.evasion.attacks.toolbox import import_toolbox
from attack_client.evasion.margin import compute_margin
from attack_client.evasion.registry import ATTACKS, LABEL_ONLY_ATTACKS
from attack_client.evasion.runner import EvasionConfig, FlagStrategy, run_evasion
from attack_client.program import to_uint8
from attack_client.service_connection import ServiceConnection

SIZE = (6, 8)
ORIGINAL = np.random.default_rng(0).integers(60, 200, (*SIZE, 3), np.uint8)
WEIGHTS = np.random.default_rng(1).choice([-1, 1], (3, 4, 1)).repeat(2, 0).repeat(2, 1)
BOUNDARY = 4.5
"""The mean perturbation along `WEIGHTS` that changes the label. Random signs give 0 ± 0.7."""


def compute_scores(image):
    return softmax([0, ((image - ORIGINAL.astype(int)) * WEIGHTS).mean() - BOUNDARY, -9])


class LinearApi:
    """`modify_result(query_number, result)` stands in for the defense."""

    def __init__(self, modify_result=lambda _, result: result):
        self.modify_result = modify_result
        self.queries, self.keys = [], []

    def get_model_metadata(self, api_key):
        return ModelMetadata("linear", SIZE, Preprocessing(SIZE), ["a", "b", "c"], 5, 24)

    def classify_batch(self, api_key, images, query_format, model, top_k):
        results = []
        for image in to_uint8(images):
            self.queries.append(image)
            self.keys.append(api_key)
            scores = compute_scores(image)
            predictions = [Prediction(int(i), scores[i]) for i in np.argsort(-scores)[:top_k]]
            results.append(self.modify_result(len(self.queries), QueryResult(predictions)))
        return results


def attack_images(api, attack="tile-search", image_count=1, max_accounts=1, sleep=None, **fields):
    config = EvasionConfig(attack, **{"max_queries_per_image": 1500, **fields})
    connection = ServiceConnection(api, map(str, count()), 100_000, max_accounts, concurrency=1)
    images = np.stack([ORIGINAL] * image_count)
    return run_evasion(config, connection.create_oracle(config), images, sleep)


def flag_result(result):
    return QueryResult(result.predictions, scores_rounded=True)


def hide_scores(_, result):
    return QueryResult([Prediction(result.predictions[0].index, 1.0)])


@pytest.mark.parametrize("attack", ATTACKS)
def test_attack_finds_an_adversarial_image_within_epsilon(attack):
    api = LinearApi(hide_scores) if attack in LABEL_ONLY_ATTACKS else LinearApi()
    [result] = attack_images(api, attack).results
    assert (result.original_label, result.adversarial_label) == (0, 1)
    assert np.abs(result.adversarial_image - ORIGINAL.astype(int)).max() <= 8
    np.testing.assert_array_equal(result.adversarial_image, api.queries[-1])
    assert len({query.tobytes() for query in api.queries}) == result.query_count == len(api.queries)


@pytest.mark.parametrize("attack", ATTACKS)
def test_attack_is_reproducible_and_continues_after_refusals(attack):
    def refuse_query(number, result):
        return QueryResult(code=QUERY_REFUSED) if number % 3 == 1 or number > 25 else result

    apis = [LinearApi(refuse_query) for _ in range(2)]
    for api in apis:
        report = attack_images(api, attack, epsilon=4, max_queries_per_image=60)
        assert (report.success_count, report.counts.queries) == (0, 60)
    np.testing.assert_array_equal(apis[0].queries, apis[1].queries)


def test_misclassified_query_beyond_epsilon_is_not_a_success():
    api = LinearApi()
    report = attack_images(api, "rays", epsilon=4, max_queries_per_image=200)
    assert any(compute_scores(query).argmax() for query in api.queries)
    assert report.success_count == 0


def test_noise_disguises_the_probes_but_not_the_adversarial_image():
    api = LinearApi()
    report = attack_images(api, "nes-gray", noise_rms=3)
    distances = np.abs(np.array(api.queries, int) - ORIGINAL).max((1, 2, 3))
    assert report.success_count == 1
    assert distances[-1] <= 8 < distances[-2]


def test_running_out_of_accounts_fails_the_remaining_images():
    first_count = attack_images(LinearApi()).counts.queries
    ban = QueryResult(code=ACCOUNT_BANNED)
    api = LinearApi(lambda number, result: ban if number > first_count + 5 else result)
    report = attack_images(api, image_count=3, max_accounts=2)
    assert [result.query_count for result in report.results] == [first_count, 5, 0]
    assert (report.success_count, report.image_count, report.counts.detections) == (1, 3, 2)
    assert report.stop_message == "The account budget is spent."


def test_decoys_and_rotation_do_not_change_the_probes():
    plain_api, api = LinearApi(), LinearApi()
    attack_images(plain_api, max_queries_per_image=10)
    fields = {"decoys_per_probe": 1, "rotation_interval": 1, "max_accounts": 3}
    attack_images(api, max_queries_per_image=10, **fields)
    np.testing.assert_array_equal(api.queries[::2], plain_api.queries)
    assert api.keys[:6] == list("012012")


@pytest.mark.parametrize(
    ("strategy", "expected_count"), [(FlagStrategy.IGNORE, 1), (FlagStrategy.DISCARD, 0)]
)
def test_discarded_scores_give_no_feedback(strategy, expected_count):
    api = LinearApi(lambda _, result: flag_result(result))
    report = attack_images(api, "nes-gray", flag_strategy=strategy, max_queries_per_image=300)
    assert report.success_count == expected_count


def test_pause_doubles_while_responses_are_flagged_up_to_its_limit():
    api = LinearApi(lambda number, result: result if number in (1, 5) else flag_result(result))
    delays = []
    fields = {"max_queries_per_image": 10, "max_pause_seconds_per_image": 500}
    attack_images(api, flag_strategy=FlagStrategy.PAUSE, sleep=delays.append, **fields)
    assert delays == [60, 120, 240, 60, 20]


def test_sit_out_sends_benign_queries_after_a_flagged_response():
    api = LinearApi(lambda number, result: flag_result(result) if number == 2 else result)
    fields = {"max_queries_per_image": 4, "initial_benign_queries": 3}
    attack_images(api, flag_strategy=FlagStrategy.SIT_OUT, **fields)
    is_benign = np.abs(np.array(api.queries, int) - ORIGINAL).max((1, 2, 3)) > 8
    assert is_benign.tolist() == [False, False, True, True, True, False, False]


@pytest.mark.parametrize(
    ("scores", "is_rounded", "expected_ratio"),
    [
        ({0: 0.6, 4: 0.2}, False, 3),
        ({4: 0.6, 0: 0.2}, False, 1 / 3),
        ({0: 0.8}, False, 4),
        ({4: 0.5, 5: 0.1}, False, 0.2),
        ({0: 1.0, 4: 0.0}, True, 200),
    ],
)
def test_margin_bounds_the_scores_that_a_response_omits(scores, is_rounded, expected_ratio):
    result = QueryResult([Prediction(*item) for item in scores.items()], is_rounded)
    assert compute_margin(result, label=0) == pytest.approx(log(expected_ratio))


def test_missing_toolbox_is_reported_before_any_query(monkeypatch):
    monkeypatch.setitem(sys.modules, "art", None)
    import_toolbox.cache_clear()
    api = LinearApi()
    with pytest.raises(AttackError, match=r"probewall\[evasion\]"):
        attack_images(api, "square")
    assert not api.queries


@pytest.mark.parametrize(
    ("fields", "message"), [({"attack": "fgsm"}, "Unknown attack"), ({"epsilon": 0.03}, "epsilon")]
)
def test_invalid_config_is_rejected(fields, message):
    with pytest.raises(AttackError, match=message):
        attack_images(LinearApi(), **fields)
