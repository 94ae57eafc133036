"""Attribution of requests to gateway accounts and end users, for detection and billing."""

import numpy as np

from tests.support.images import encode_npy, generate_probes, load_pixels
from tests.support.processes import wait_until
from tests.support.service_client import GATEWAY_TOKEN

BENIGN_BODY = encode_npy(load_pixels())


def classify_as_user(service, key, user, body=BENIGN_BODY):
    return service.classify(key, body, headers={"X-Probewall-User": user})


def assert_usage(service, account, served_count, refused_count):
    def get_usage_counts():
        items = service.call_admin("GET", "/usage", params={"q": account}).json()["items"]
        return [(item["served"], item["refused"]) for item in items]

    wait_until(lambda: get_usage_counts() == [(served_count, refused_count)], 10)


def test_account_header_is_ignored_without_the_gateway_token(service):
    account, key = service.create_account()
    for name in ("a victim", ""):
        assert service.classify(key, BENIGN_BODY, headers={"X-Probewall-Account": name}).is_success
    assert service.call_admin("GET", "/accounts", params={"q": "a victim"}).json()["items"] == []
    assert_usage(service, account, 2, 0)


def test_gateway_account_header_is_a_single_utf_8_value(service):
    def classify_as_account(*names):
        headers = [("X-Probewall-Account", name.encode()) for name in names]
        headers.append(("Authorization", f"Bearer {GATEWAY_TOKEN}"))
        return service.http.post("/v1/classify", content=BENIGN_BODY, headers=headers)

    assert classify_as_account("Ölmühle 東京").is_success
    [account] = service.call_admin("GET", "/accounts", params={"q": "Ölmühle"}).json()["items"]
    assert account["outside_id"] == "Ölmühle 東京"
    response = classify_as_account("the customer's choice", "the gateway's")
    assert response.json()["code"] == "invalid_account"


def test_check_evaluates_every_image_of_a_batch(service):
    body = encode_npy(np.stack([load_pixels(), *generate_probes(7, seed=31)]))
    headers = {"X-Probewall-Account": "batcher"}
    response = service.classify(GATEWAY_TOKEN, body, "/v1/check", headers=headers)
    assert response.json() == {"action": "ban"}
    assert_usage(service, "batcher", 0, 8)


def test_end_user_ban_does_not_affect_other_end_users(service):
    account, key = service.create_account(end_users=True, name="shop")
    responses = [
        classify_as_user(service, key, "mallory", encode_npy(probe))
        for probe in generate_probes(8, seed=32)
    ]
    assert responses[-1].json()["code"] == "end_user_banned"
    assert classify_as_user(service, key, "alice").is_success
    assert service.classify(key, BENIGN_BODY).is_success
    _, other_key = service.create_account(end_users=True)
    assert classify_as_user(service, other_key, "mallory").is_success
    served_count = sum(response.is_success for response in responses)
    assert_usage(service, account, served_count + 2, 8 - served_count)

    [ban] = service.list_bans("shop / mallory")
    user_path = f"/accounts/{ban['account_id']}"
    assert service.call_admin("GET", user_path).json()["parent_id"] == account
    assert service.call_admin("POST", f"{user_path}/keys").json()["code"] == "is_end_user"
    service.call_admin("DELETE", f"{user_path}/ban")
    assert classify_as_user(service, key, "mallory").is_success
    service.call_admin("POST", f"/accounts/{account}/ban")
    assert classify_as_user(service, key, "a new one").json()["code"] == "account_banned"
    assert service.call_admin("DELETE", f"/accounts/{account}").status_code == 204
    assert service.call_admin("GET", user_path).status_code == 404


def test_user_header_is_ignored_unless_end_users_is_enabled(service, key):
    responses = [
        classify_as_user(service, key, str(index), encode_npy(probe))
        for index, probe in enumerate(generate_probes(8, seed=33))
    ]
    assert responses[-1].json()["code"] == "account_banned"


def test_end_user_rotation_gets_no_more_responses_than_account_rotation(service):
    _, key = service.create_account(end_users=True)
    user_responses = [
        classify_as_user(service, key, str(index), encode_npy(probe))
        for index, probe in enumerate(generate_probes(12, seed=34))
    ]
    account_responses = [
        service.classify(service.create_account()[1], encode_npy(probe))
        for probe in generate_probes(12, seed=35)
    ]
    user_success_count = sum(response.is_success for response in user_responses)
    account_success_count = sum(response.is_success for response in account_responses)
    assert user_success_count <= max(account_success_count, 4) < 12
    assert user_responses[-1].json()["code"] == "query_refused"


def test_end_users_inherit_account_limits_and_policy(service):
    account, key = service.create_account(end_users=True, quota="12/day", max_top_k=2)
    service.call_admin("PUT", f"/accounts/{account}/allowlist")
    responses = [
        classify_as_user(service, key, "one", encode_npy(probe))
        for probe in generate_probes(12, seed=36)
    ]
    assert {len(response.json()["predictions"]) for response in responses} == {2}
    assert classify_as_user(service, key, "another").json()["code"] == "quota_exceeded"


def test_only_classified_images_are_billed(service):
    account, key = service.create_account()
    files = [("file", ("a", content)) for content in (b"no image", *[b"P"] * 2)]
    service.classify(key, path="/v1/classify/batch", files=files)
    service.classify(key, b"no image")
    results = service.send_probes(key, 10, seed=37)
    service.classify(key, BENIGN_BODY)
    served_count = sum("predictions" in result for result in results)
    assert_usage(service, account, served_count, 11 - served_count)
