"""Replicas share detection state, bans and quotas."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import psycopg
import redis

from defense.cross_account import hash_account
from tests.end_to_end.replicas import BENIGN_BODIES
from tests.support.images import encode_npy, generate_probes
from tests.support.processes import wait_until
from tests.support.service_client import run_command, run_service


def send_probes(replicas, key, seed, count=8):
    """Send `count` probes round-robin across `replicas` and return the status codes."""
    requests = zip(cycle(replicas), generate_probes(count, seed), strict=False)
    return [replica.classify(key, encode_npy(probe)).status_code for replica, probe in requests]


def flush_redis(url):
    """Clear the history so that cross-account detection ignores earlier tests' probes."""
    with redis.Redis.from_url(url) as client:
        client.flushall()


def test_distributed_attack_is_banned_at_the_same_query_index(replica_set):
    first_replica = replica_set.replicas[0]
    status_sequences = []
    for replicas in ([first_replica], replica_set.replicas):
        flush_redis(replica_set.redis.url)
        _, key = first_replica.create_account()
        status_sequences.append(send_probes(replicas, key, seed=1))
    assert status_sequences == [[200] * 4 + [403] * 4] * 2


def test_concurrent_probes_get_no_extra_responses_and_create_one_ban(replica_set):
    flush_redis(replica_set.redis.url)
    account, key = replica_set.replicas[0].create_account()

    def send_probe(replica, probe):
        return replica.classify(key, encode_npy(probe))

    with ThreadPoolExecutor(32) as pool:
        responses = list(pool.map(send_probe, cycle(replica_set.replicas), generate_probes(32)))
    assert sorted(response.status_code for response in responses) == [200] * 4 + [403] * 28
    [ban] = replica_set.replicas[1].list_bans(account)
    assert ban["detector"].startswith("balanced-")
    assert all(ban["reference"] in response.text for response in responses if response.is_error)


def test_ban_unban_and_key_revocation_propagate_within_one_second(replica_set):
    first_replica, second_replica, third_replica = replica_set.replicas
    account, key = first_replica.create_account()

    def collect_statuses():
        responses = [replica.classify(key, BENIGN_BODIES[0]) for replica in replica_set.replicas]
        return {response.status_code for response in responses}

    assert collect_statuses() == {200}
    send_probes([first_replica], key, seed=2)
    assert collect_statuses() == {403}
    second_replica.call_admin("DELETE", f"/accounts/{account}/ban").raise_for_status()
    time.sleep(1)
    assert collect_statuses() == {200}
    [key_record] = third_replica.call_admin("GET", f"/accounts/{account}/keys").json()["items"]
    key_path = f"/accounts/{account}/keys/{key_record['id']}"
    third_replica.call_admin("DELETE", key_path).raise_for_status()
    assert collect_statuses() == {401}


def test_replicas_share_quota_and_signup_counters(replica_set):
    _, key = replica_set.replicas[0].create_account(quota="4/day")
    replicas = replica_set.replicas * 2
    responses = [replica.classify(key, BENIGN_BODIES[0]) for replica in replicas]
    assert [response.status_code for response in responses] == [200] * 4 + [429] * 2
    responses = [replica.http.post("/v1/accounts", json={"name": "x"}) for replica in replicas]
    assert [response.status_code for response in responses] == [201] * 4 + [429] * 2


def test_erasure_removes_the_account_from_every_store(replica_set):
    first_replica = replica_set.replicas[0]
    account, key = first_replica.create_account()
    other_account, other_key = first_replica.create_account()
    first_replica.classify(other_key, BENIGN_BODIES[1])
    send_probes(replica_set.replicas, key, seed=3)
    result = run_command("service", "accounts", "erase", account, "--yes", **first_replica.settings)
    assert result.returncode == 0, result.stderr
    with redis.Redis.from_url(replica_set.redis.url) as client:
        redis_keys = b" ".join(client.keys()).decode()
        logs = [client.lrange(log_key, 0, -1) for log_key in client.keys("*crowd*")]
    cross_account_records = b"".join(b"".join(log) for log in logs)
    assert account not in redis_keys
    assert other_account in redis_keys
    assert hash_account(account) not in cross_account_records
    assert hash_account(other_account) in cross_account_records
    # Query the tables directly: the API's search joins on `accounts` and misses orphaned rows.
    with psycopg.connect(replica_set.postgres.url) as connection:
        audit = connection.execute("SELECT action FROM audit WHERE account_id = %s", [account])
        assert audit.fetchall() == [("account_erased",)]
        for table in ("bans", "exhibits", "keys", "usage"):
            rows = connection.execute(f"SELECT 1 FROM {table} WHERE account_id = %s", [account])
            assert rows.fetchall() == []
    assert first_replica.call_admin("GET", f"/accounts/{account}").status_code == 404
    assert first_replica.classify(key, BENIGN_BODIES[0]).status_code == 401
    assert first_replica.call_admin("DELETE", f"/accounts/{other_account}").status_code == 204


def test_models_have_separate_histories_and_shared_bans(replica_set):
    flush_redis(replica_set.redis.url)
    first_replica = replica_set.replicas[0]
    account, key = first_replica.create_account()
    first_probes, last_probes = np.split(np.stack(generate_probes(8, seed=4)), 2)
    settings = replica_set.settings | {"model": "resnet18.a1_in1k"}
    with run_service(replica_set.data_directory, **settings) as second_replica:
        assert all(
            first_replica.classify(key, encode_npy(probe)).is_success for probe in first_probes
        )
        assert all(
            second_replica.classify(key, encode_npy(probe)).is_success for probe in last_probes
        )
        assert first_replica.classify(key, encode_npy(last_probes[0])).status_code == 403
        assert second_replica.classify(key, BENIGN_BODIES[0]).status_code == 403
        assert len(second_replica.list_bans(account)) == 1


def test_replicas_share_a_redis_cluster_and_recover_from_node_failure(replica_set, cluster):
    settings = replica_set.settings | {"drain_seconds": 0}

    def run_replica(node):
        return run_service(replica_set.data_directory, **settings | {"redis_url": node.url})

    with run_replica(cluster[0]) as first_replica, run_replica(cluster[1]) as second_replica:
        replicas = [first_replica, second_replica]
        _, banned_key = first_replica.create_account()
        assert send_probes(replicas, banned_key, seed=5) == [200] * 4 + [403] * 4
        keys = [first_replica.create_account(quota="1000/day")[1] for _ in range(24)]

        def collect_statuses():
            return {
                replica.classify(key, BENIGN_BODIES[0]).status_code
                for replica, key in zip(cycle(replicas), keys)
            }

        assert collect_statuses() == {200}
        assert first_replica.http.post("/v1/accounts", json={"name": "x"}).status_code == 201
        cluster[0].kill()
        try:
            assert collect_statuses() in ({503}, {200, 503})
            assert second_replica.classify(banned_key, BENIGN_BODIES[0]).status_code == 403
        finally:
            cluster[0].start()
        wait_until(lambda: collect_statuses() == {200})
