"""Fault injection: replicas, Redis and PostgreSQL fail and restart under load."""

from contextlib import contextmanager
from functools import partial
from itertools import repeat

import psycopg
import pytest
import redis

from tests.end_to_end.replicas import BENIGN_BODIES, generate_classify_requests, run_load
from tests.support.images import encode_npy, generate_probes
from tests.support.processes import find_free_port, wait_until
from tests.support.service_client import ADMIN_TOKEN, run_service


@contextmanager
def run_verified_load(replica_set):
    """Run load, then assert that no acknowledged write was lost and no ban state changed."""
    first_replica = replica_set.replicas[0]
    banned_account, banned_key = first_replica.create_account()
    benign_accounts = [first_replica.create_account() for _ in range(3)]
    for probe in generate_probes(6):
        first_replica.classify(banned_key, encode_npy(probe))
    [ban] = first_replica.list_bans(banned_account)

    request_streams = [
        *(generate_classify_requests("benign", key) for _, key in benign_accounts),
        generate_classify_requests("banned", banned_key),
        repeat(("operator", "/admin/v1/accounts", ADMIN_TOKEN, {"json": {"name": "new"}})),
    ]
    with run_load(replica_set, request_streams) as load:
        wait_until(lambda: load.get_statuses("benign").count(200) > 9)
        yield load
        initial_result_count = len(load.results)
        wait_until(lambda: len(load.results) > initial_result_count + 40)
        wait_until(lambda: set(load.get_statuses("benign")[-15:]) == {200})

    last_replica = replica_set.replicas[-1]
    assert set(load.get_statuses("benign")) <= {200, 503, None}
    assert set(load.get_statuses("banned")) <= {403, 503, None}
    assert set(load.get_statuses("operator")) <= {201, 503, None}
    assert last_replica.list_bans(banned_account) == [ban]
    assert [last_replica.list_bans(account) for account, _ in benign_accounts] == [[]] * 3
    assert all(last_replica.call("GET", "/v1/model", key).is_success for key in load.created_keys)


@pytest.mark.parametrize("store", ["redis", "postgres"])
def test_killed_store_returns_503_until_restarted(replica_set, store):
    with run_verified_load(replica_set) as load:
        getattr(replica_set, store).kill()
        try:
            wait_until(lambda: load.get_statuses("benign").count(503) > 9)
            assert replica_set.replicas[0].http.get("/readyz").status_code == 503
            assert replica_set.replicas[0].http.get("/healthz").status_code == 200
        finally:
            getattr(replica_set, store).start()
    assert None not in [status for *_, status in load.results]


@pytest.mark.parametrize("store", ["redis", "postgres"])
def test_suspended_store_returns_503_without_hanging(replica_set, store):
    replica = replica_set.replicas[0]
    _, key = replica.create_account()
    store_processes = getattr(replica_set, store).list_processes()
    for process in store_processes:
        process.suspend()
    try:
        assert replica.classify(key, BENIGN_BODIES[0], timeout=20).status_code == 503
    finally:
        for process in store_processes:
            process.resume()
    wait_until(lambda: replica.classify(key, BENIGN_BODIES[0]).is_success)


def test_redis_flush_causes_no_errors(replica_set):
    with (
        run_verified_load(replica_set) as load,
        redis.Redis.from_url(replica_set.redis.url) as client,
    ):
        client.flushall()
        client.script_flush()
    assert {status for *_, status in load.results} == {200, 201, 403}


def test_killed_replica_fails_only_its_own_requests(replica_set):
    with run_verified_load(replica_set) as load:
        replica_set.replicas[1].process.kill()
        wait_until(lambda: None in load.get_statuses("benign"))
        replica_set.start_replicas(1)
    assert {index for _, index, status in load.results if status in (None, 503)} == {1}


def is_draining(replica):
    return replica.http.get("/readyz").json().get("code") == "draining"


def test_rolling_restart_drops_no_request(replica_set):
    with run_verified_load(replica_set) as load:
        for index, replica in enumerate(list(replica_set.replicas)):
            replica.process.terminate()
            # Emulate a load balancer: remove the replica only after its readiness probe fails.
            wait_until(partial(is_draining, replica))
            load.active_indices = [other_index for other_index in range(3) if other_index != index]
            assert replica.process.wait(30) == 0
            replica_set.start_replicas(index)
            load.active_indices = [0, 1, 2]
    assert {status for *_, status in load.results} == {200, 201, 403}


def test_read_only_postgresql_fails_readiness_and_loses_no_usage(replica_set):
    replica = replica_set.replicas[0]
    account, key = replica.create_account()
    banned_account, banned_key = replica.create_account()
    replica.call_admin("POST", f"/accounts/{banned_account}/ban")

    def set_read_only(value):
        with psycopg.connect(replica_set.postgres.url, autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            connection.execute("SELECT pg_reload_conf()")

    set_read_only("on")
    try:
        wait_until(lambda: replica.http.get("/readyz").status_code == 503)
        response = replica.call_admin("POST", "/accounts", json={"name": "x"})
        assert (response.status_code, response.json()["code"]) == (503, "database_unavailable")
        assert replica.classify(banned_key, BENIGN_BODIES[0]).status_code == 403
        assert replica.classify(key, BENIGN_BODIES[0]).status_code == 200
    finally:
        set_read_only("off")
    replicas = replica_set.replicas
    wait_until(lambda: all(replica.http.get("/readyz").is_success for replica in replicas))

    def get_usage(account):
        items = replica.call_admin("GET", "/usage", params={"q": account}).json()["items"]
        return [(item["served"], item["refused"]) for item in items]

    wait_until(lambda: [get_usage(account), get_usage(banned_account)] == [[(1, 0)], [(0, 1)]])


def test_fail_open_serves_without_redis_and_counts_unchecked_queries(replica_set):
    settings = {"redis_url": f"redis://127.0.0.1:{find_free_port()}", "drain_seconds": 0}
    settings = replica_set.settings | settings
    with run_service(replica_set.data_directory, **settings, fail_open=True) as replica:
        _, key = replica.create_account(rate_limit="1/hour", quota="2/day")
        responses = [replica.classify(key, BENIGN_BODIES[0]) for _ in range(3)]
        assert [response.status_code for response in responses] == [200, 200, 429]
        assert replica.read_metric("probewall_unjudged_total") == 2
        assert replica.http.get("/readyz").status_code == 200
