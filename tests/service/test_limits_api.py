import numpy as np
import pytest

from tests.support.images import encode_image, encode_npy, load_pixels
from tests.support.processes import wait_until

IMAGE = encode_npy(load_pixels())


def classify_batch(service, key, image_count):
    return service.classify(
        key, encode_npy(np.stack([load_pixels()] * image_count)), "/v1/classify/batch"
    )


def test_quota_counts_images_and_a_rejected_batch_consumes_none(service):
    account_id, key = service.create_account(quota="5/day")
    assert classify_batch(service, key, 6).json()["code"] == "too_many_images"
    assert classify_batch(service, key, 3).is_success
    rejected = classify_batch(service, key, 3)
    assert (rejected.status_code, rejected.json()["code"]) == (429, "quota_exceeded")
    assert 86_000 < int(rejected.headers["Retry-After"]) <= 86_400
    assert [service.classify(key, IMAGE).status_code for _ in range(3)] == [200, 200, 429]
    assert service.classify(service.create_account(quota="5/day")[1], IMAGE).is_success

    updated = service.call_admin("PATCH", f"/accounts/{account_id}", json={"quota": None}).json()
    assert (updated["quota"], updated["max_top_k"]) == (None, 5)
    assert service.classify(key, IMAGE).is_success


def test_rate_limit_resets_and_limited_requests_consume_no_quota(service):
    account_id, key = service.create_account(rate_limit="1/hour", quota="3/day")
    codes = [service.classify(key, IMAGE).json().get("code") for _ in range(5)]
    assert codes == [None] + ["rate_limited"] * 4
    service.call_admin("PATCH", f"/accounts/{account_id}", json={"rate_limit": "1/second"})
    for _ in range(2):
        wait_until(lambda: service.classify(key, IMAGE).is_success)
    assert service.classify(key, IMAGE).json()["code"] == "quota_exceeded"


def test_only_classified_images_consume_quota(service):
    _, key = service.create_account(quota="3/day")
    assert [service.classify(key, b"no image").status_code for _ in range(4)] == [415] * 4
    files = [("file", data) for data in (b"no image", encode_image(load_pixels()), b"no image")]
    assert service.classify(key, path="/v1/classify/batch", files=files).is_success
    assert [service.classify(key, IMAGE).status_code for _ in range(3)] == [200, 200, 429]


@pytest.mark.parametrize("rate", ["", "5", "0/day", "5/fortnight", "1/99999years", "\0"])
def test_invalid_quota_error_names_the_field(service, rate):
    response = service.call_admin("POST", "/accounts", json={"name": "x", "quota": rate})
    assert response.status_code == 422
    assert "quota" in response.json()["error"]
