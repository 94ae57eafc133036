"""Modes, per-account policy, ban lifting and webhooks, on a running server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import redis

from defense.cross_account import hash_account
from service.demo.benign_traffic import generate_video_frames
from tests.support.images import encode_npy, load_pixels
from tests.support.processes import run_redis, wait_until
from tests.support.service_client import run_service

BENIGN_IMAGE = encode_npy(load_pixels("coffee.png"))
FRAMES = list(islice(generate_video_frames(np.random.default_rng(0)), 12))
WEBHOOK_SECRET = "webhook-secret-for-tests"


class WebhookHandler(BaseHTTPRequestHandler):
    """Returns 500 for each event's first delivery. Blocks until `server.unblocked` is set."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.unblocked.wait(30)
        self.server.deliveries.append((self.headers, body))
        attempt_count = [received for _, received in self.server.deliveries].count(body)
        self.send_response(204 if attempt_count > 1 else 500)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def webhook_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        server.deliveries, server.unblocked = [], threading.Event()
        server.unblocked.set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def service(tmp_path_factory, webhook_server):
    webhook_settings = {
        "webhook_url": f"http://127.0.0.1:{webhook_server.server_port}/",
        "webhook_secret": WEBHOOK_SECRET,
    }
    with (
        run_redis() as url,
        run_service(
            tmp_path_factory.mktemp("policy"), redis_url=url, thumbnails=False, **webhook_settings
        ) as client,
    ):
        yield client


def get_error_codes(results):
    return {result.get("code") for result in results}


def test_account_mode_overrides_the_global_mode(service):
    shadow_id, shadow_key = service.create_account()
    _, enforced_key = service.create_account(mode="enforce")
    service.call_admin("PUT", "/mode", json={"mode": "shadow", "note": "A trial."})
    try:
        shadow_results = service.send_probes(shadow_key, 12)
        assert "account_banned" in get_error_codes(service.send_probes(enforced_key, 12))
    finally:
        response = service.call_admin("PUT", "/mode", json={"mode": "enforce"})
        assert response.json() == {"mode": "enforce"}
    assert [result["scores_rounded"] for result in shadow_results] == [False] * 12
    assert service.classify(shadow_key, BENIGN_IMAGE).is_success
    assert [ban["state"] for ban in service.list_bans(shadow_id)] == ["shadow"]
    response = service.call_admin("GET", "/audit", params={"action": "mode_switched"})
    mode_entries = response.json()["items"]
    assert [(entry["actor"], entry["note"]) for entry in mode_entries] == [
        ("api", ""),
        ("api", "A trial."),
    ]


def test_profile_and_rounding_are_set_per_account(service):
    def get_last_response(**policy):
        key = service.create_account(**policy)[1]
        return [service.classify(key, frame).json() for frame in FRAMES][-1]

    assert get_last_response()["scores_rounded"]
    assert not get_last_response(rounding=False)["scores_rounded"]
    assert get_last_response(profile="strict")["code"] == "account_banned"
    response = service.call_admin("POST", "/accounts", json={"name": "x", "profile": "paper"})
    assert response.json()["code"] == "profile_not_ready"


def test_ban_response_has_the_reference_and_expiry_and_the_ban_expires(service):
    account_id, key = service.create_account()
    ban = service.call_admin("POST", f"/accounts/{account_id}/ban", json={"hours": 1}).json()
    error_body = service.classify(key, BENIGN_IMAGE).json()
    assert error_body["reference"] == ban["reference"]
    assert error_body["expires_at"] == ban["expires_at"][:19] + "Z"
    assert error_body["expires_at"] in error_body["error"]
    service.call_admin("POST", f"/accounts/{account_id}/ban", json={"hours": 1e-9})
    assert service.classify(key, BENIGN_IMAGE).is_success
    actions = [entry["action"] for entry in service.list_audit_entries(account_id)]
    assert actions == ["account_created", "banned", "banned", "ban_expired"]


def test_allowlisted_account_bypasses_the_detector(service):
    account_id, key = service.create_account()
    service.send_probes(key, 12)
    assert (
        service.call_admin("PUT", f"/accounts/{account_id}/allowlist").json()["status"] == "active"
    )
    assert [result["scores_rounded"] for result in service.send_probes(key, 12)] == [False] * 12
    service.call_admin("DELETE", f"/accounts/{account_id}/allowlist")
    assert "account_banned" in get_error_codes(service.send_probes(key, 12))


def test_lifting_a_ban_erases_only_that_account_from_every_history(service):
    (account_id, key), (other_id, other_key) = service.create_account(), service.create_account()
    service.send_probes(key, 12)
    service.send_probes(other_key, 12)
    with redis.Redis.from_url(service.settings["redis_url"]) as client:

        def find_in_histories(account_id):
            cross_account_logs = b"".join(
                b"".join(client.lrange(log_key, 0, -1)) for log_key in client.keys("*crowd*")
            )
            has_own_history = bool(client.keys(f"*:{account_id}"))
            return has_own_history, hash_account(account_id) in cross_account_logs

        assert find_in_histories(account_id) == (True, True)
        service.call_admin("DELETE", f"/accounts/{account_id}/ban", params={"note": "A mistake."})
        wait_until(lambda: find_in_histories(account_id) == (False, False))
        assert find_in_histories(other_id) == (True, True)
    assert service.list_audit_entries(account_id)[-1]["note"] == "A mistake."


def test_ban_details_have_evidence_and_linked_accounts_and_thumbnails_can_be_disabled(service):
    first, second, unrelated = (service.create_account() for _ in range(3))
    for seed, (_, key) in enumerate((first, second)):
        service.send_probes(key, 12, seed)
    noise = np.random.default_rng(0).normal(0, 2e-4, (12, 224, 224, 3))
    unrelated_probes = (load_pixels("coffee.png") / 255 + noise).clip(0, 1).astype(np.float32)
    service.classify(unrelated[1], encode_npy(unrelated_probes), "/v1/classify/batch")
    assert service.list_bans(unrelated[0])

    details = service.call_admin(
        "GET", f"/bans/{service.list_bans(first[0])[0]['reference']}"
    ).json()
    evidence = [hit["evidence"] for hit in details["clues"]]
    assert evidence == sorted(evidence)
    assert evidence[-2] < details["figures"]["threshold"] <= evidence[-1]
    linked_ids = {member["id"] for member in details["campaign"]}
    assert second[0] in linked_ids
    assert linked_ids.isdisjoint({first[0], unrelated[0]})
    database_bytes = b"".join(
        path.read_bytes() for path in service.settings["data_dir"].glob("probewall.db*")
    )
    assert (b"'<f4'" in database_bytes, b"'<u2'" in database_bytes) == (True, False)


def test_webhook_is_signed_retried_and_does_not_block_queries(service, webhook_server):
    account_id, key = service.create_account()
    webhook_server.unblocked.clear()
    assert "account_banned" in get_error_codes(service.send_probes(key, 12))

    def list_deliveries():
        return [
            delivery for delivery in webhook_server.deliveries if account_id.encode() in delivery[1]
        ]

    assert not list_deliveries()
    webhook_server.unblocked.set()
    wait_until(lambda: len(list_deliveries()) == 2)
    policy_doc, namespace = (Path(__file__).parents[2] / "docs/policy.md").read_text(), {}
    exec(policy_doc.split("```python")[1].split("```")[0], namespace)
    for headers, body in list_deliveries():
        assert namespace["is_genuine"](WEBHOOK_SECRET.encode(), headers, body)
        assert not namespace["is_genuine"](WEBHOOK_SECRET.encode(), headers, body + b" ")
        event = json.loads(body)
        assert (event["type"], event["ban"]) == ("ban.created", service.list_bans(account_id)[0])
