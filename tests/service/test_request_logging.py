import json

import numpy as np

from tests.support.images import encode_npy, generate_probes, load_pixels
from tests.support.processes import wait_until
from tests.support.service_client import METRICS_TOKEN


def wait_for_log_records(service, request_id):
    def read_records():
        records = map(json.loads, service.log.read_text().splitlines())
        return [record for record in records if record.get("request_id") == request_id]

    wait_until(lambda: any("status" in record for record in read_records()))
    return read_records()


def test_ban_is_logged_with_its_request_id_and_counted_once(service):
    account_id, key = service.create_account()
    initial_ban_count = service.read_metric("probewall_bans_total")
    headers = {"X-Request-ID": "from-the-gateway"}
    response = service.classify(
        key, encode_npy(np.stack(generate_probes(9, 77))), "/v1/classify/batch", headers=headers
    )
    assert response.headers["X-Request-ID"] == "from-the-gateway"
    ban_record, request_record = wait_for_log_records(service, "from-the-gateway")
    assert ban_record["message"].startswith(f"Banned {account_id}")
    assert request_record["account"] == account_id
    assert request_record["route"] == "/v1/classify/batch"
    assert service.read_metric("probewall_bans_total") == initial_ban_count + 1
    assert key not in service.log.read_text()


def test_client_input_is_excluded_from_metric_labels_and_logs(service):
    account_id, key = service.create_account()
    service.classify(key, encode_npy(load_pixels()))
    service.call_admin("GET", f"/accounts/{account_id}")
    service.call("GET", "/v2/models/untrusted/versions/untrusted", key)
    response = service.http.get("/untrusted?untrusted", headers={"X-Request-ID": '"untrusted"'})
    assert wait_for_log_records(service, response.headers["X-Request-ID"])[0]["code"] == "not_found"
    metrics_text = service.call("GET", "/metrics", METRICS_TOKEN).text
    assert account_id not in metrics_text
    assert "untrusted" not in metrics_text + service.log.read_text()
    for route in ("/admin/v1/accounts/{id}", "/v2/models/{model}/versions/{version}"):
        assert f'route="{route}"' in metrics_text


def test_metrics_token_authorizes_only_the_metrics_route(service, key):
    assert service.http.get("/metrics").status_code == 401
    assert service.call("GET", "/metrics", key).status_code == 401
    for path in ("/admin/v1/bans", "/v1/model"):
        assert service.call("GET", path, METRICS_TOKEN).status_code == 401
