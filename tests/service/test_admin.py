import json
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

from service.demo.benign_traffic import generate_video_frames
from tests.support.images import encode_npy, generate_distinct_images, generate_probes, load_pixels
from tests.support.service_client import GATEWAY_TOKEN, run_command

BENIGN_IMAGE = encode_npy(load_pixels("coffee.png"))


def test_probing_account_is_banned_until_the_ban_is_lifted(service):
    (account_id, key), (_, benign_key) = service.create_account(), service.create_account()
    codes = [result.get("code") for result in service.send_probes(key)]
    ban_index = codes.index("account_banned")
    assert ban_index < 8
    assert set(codes[:ban_index]) <= {None, "query_refused"}
    assert set(codes[ban_index:]) == {"account_banned"}

    [ban] = service.list_bans(account_id)
    ban_response = service.classify(key, b"not even decoded")
    assert (ban_response.status_code, ban_response.json()["code"]) == (403, "account_banned")
    assert ban["reference"] in ban_response.text
    assert ban["reason"] not in ban_response.text
    assert ban["figures"] and ban["detector"]
    assert service.call_admin("GET", f"/accounts/{account_id}").json()["status"] == "banned"
    assert all(
        service.classify(benign_key, encode_npy(image)).is_success
        for image in generate_distinct_images(70)
    )

    assert service.call_admin("DELETE", f"/accounts/{account_id}/ban").json()["status"] == "active"
    assert service.classify(key, BENIGN_IMAGE).is_success
    assert service.list_bans(account_id)[0]["lifted_at"]
    assert (
        service.call_admin("DELETE", f"/accounts/{account_id}/ban").json()["code"] == "not_banned"
    )


def test_concurrent_probes_get_no_extra_responses_and_create_one_ban(service):
    codes = [result.get("code") for result in service.send_probes(service.create_account()[1])]
    account_id, key = service.create_account()
    with ThreadPoolExecutor(32) as pool:
        responses = list(
            pool.map(lambda probe: service.classify(key, encode_npy(probe)), generate_probes(96, 1))
        )
    pre_ban_count = sum(response.json().get("code") != "account_banned" for response in responses)
    assert pre_ban_count == codes.index("account_banned")
    assert len(service.list_bans(account_id)) == 1


def test_video_stream_gets_rounded_scores_with_the_same_top_label(service):
    account_id, key = service.create_account()
    frames = list(islice(generate_video_frames(np.random.default_rng(0)), 12))
    unrounded = service.classify(service.create_account()[1], frames[-1]).json()
    responses = [service.classify(key, frame).json() for frame in frames]
    assert [responses[0]["scores_rounded"], responses[-1]["scores_rounded"]] == [False, True]
    assert service.call_admin("GET", f"/accounts/{account_id}").json()["status"] == "watched"
    unrounded_scores = {
        prediction["index"]: prediction["score"] for prediction in unrounded["predictions"]
    }
    assert responses[-1]["predictions"][0]["index"] == unrounded["predictions"][0]["index"]
    for prediction in responses[-1]["predictions"]:
        assert prediction["score"] == pytest.approx(
            round(unrounded_scores[prediction["index"]] * 50) / 50
        )


def test_admin_routes_reject_api_keys_and_the_gateway_token(service):
    account_id, key = service.create_account()
    paths = service.http.get("/openapi.json").json()["paths"]
    routes = [
        (method, path) for path in paths if path.startswith("/admin") for method in paths[path]
    ]
    assert len(routes) >= 5
    for method, path in routes:
        url = path.format(id=account_id, key_id="any", reference="any")
        statuses = [service.call(method, url, token).status_code for token in (key, GATEWAY_TOKEN)]
        assert statuses == [401] * 2


def test_signup_is_disabled_by_default(service):
    assert service.http.post("/v1/accounts", json={"name": "x"}).json()["code"] == "signup_closed"


@pytest.mark.parametrize(
    "body",
    [{}, {"name": " "}, {"name": "a\nb"}, {"name": "x" * 201}, {"name": "x", "max_top_k": 0}, []],
)
def test_invalid_account_fields_are_rejected(service, body):
    assert service.call_admin("POST", "/accounts", json=body).json()["code"] == "invalid_request"


def test_api_keys_are_not_stored_in_plaintext(service, key):
    files = [path for path in service.settings["data_dir"].rglob("*") if path.is_file()]
    assert any(file.suffix == ".db" for file in files)
    assert not any(key.encode() in file.read_bytes() for file in files)


def test_account_list_is_paginated(service):
    account_ids = [service.create_account()[0] for _ in range(5)]
    first_page = service.call_admin("GET", "/accounts", params={"limit": 3}).json()
    second_page = service.call_admin(
        "GET", "/accounts", params={"limit": 2, "cursor": first_page["next"]}
    ).json()
    assert [item["id"] for item in first_page["items"] + second_page["items"]] == account_ids[::-1]


def test_check_route_returns_a_verdict_for_the_gateway_token_only(service, key):
    def post_check(token, image):
        return service.classify(
            token, encode_npy(image), "/v1/check", headers={"X-Probewall-Account": "7"}
        )

    assert post_check(key, load_pixels()).status_code == 401
    actions = [
        post_check(GATEWAY_TOKEN, image).json()["action"]
        for image in [load_pixels(), *generate_probes(9, seed=2)]
    ]
    assert (actions[0], actions[-1]) == ("allow", "ban")
    account_headers = {"X-Probewall-Account": "7"}
    assert (
        service.classify(GATEWAY_TOKEN, BENIGN_IMAGE, headers=account_headers).json()["code"]
        == "account_banned"
    )
    assert service.classify(key, BENIGN_IMAGE, headers=account_headers).is_success
    assert service.classify(GATEWAY_TOKEN, BENIGN_IMAGE).json()["code"] == "invalid_account"


def test_cli_changes_apply_to_a_running_service(service):
    def run_cli(*arguments):
        return run_command("service", *arguments, **service.settings)

    name = "[bold]'; DROP TABLE accounts; --"
    key = run_cli("accounts", "create", name).stdout.strip()
    assert name in run_cli("accounts", "list").stdout
    account_id = json.loads(run_cli("accounts", "list", "--json").stdout)[0]["id"]

    run_cli("accounts", "grant", account_id, 9)
    assert service.classify(key, BENIGN_IMAGE, params={"top_k": 9}).is_success
    run_cli("bans", "add", account_id, "--note", "Unpaid.")
    assert service.classify(key, BENIGN_IMAGE).status_code == 403
    assert "Unpaid." in run_cli("bans", "list").stdout
    run_cli("bans", "lift", account_id)
    assert service.classify(key, BENIGN_IMAGE).is_success

    run_cli("allowlist", "add", account_id, "--hours", 2, "--note", "A partner.")
    assert account_id in run_cli("allowlist", "list").stdout
    [*_, entry] = service.list_audit_entries(account_id)
    assert (entry["actor"], entry["action"], entry["note"]) == ("cli", "allowlisted", "A partner.")
    assert "Unpaid." in run_cli("audit", "--search", account_id, "--action", "banned").stdout
    assert "'enforce', 'shadow' or 'off'" in run_cli("mode", "invalid").stderr

    failed_command = run_cli("bans", "lift", "acc_none")
    assert failed_command.returncode == 1
    assert failed_command.stderr == "Account 'acc_none' not found.\n"
