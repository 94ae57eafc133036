"""Tests RedisStore under failover, memory exhaustion, timeouts, address changes and ACLs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
import redis

from defense import HistoryUnavailableError, RedisStore
from defense.history.store import LogState
from tests.support.processes import (
    create_redis_program,
    find_free_port,
    forward_port,
    run_redis_cluster,
    wait_until,
)


def append_entry(store, log_name="log"):
    return store.append(log_name, LogState(), bytes(7000), 10, 3600).is_current


def is_writable(store):
    with suppress(HistoryUnavailableError):
        store.ping()
        return True
    return False


@pytest.fixture
def server():
    with create_redis_program() as program, redis.Redis.from_url(program.url) as program.client:
        yield program


def test_next_request_reconnects_after_failover(server):
    with (
        create_redis_program() as promoted,
        forward_port(server.port) as proxy,
        closing(RedisStore(f"redis://127.0.0.1:{proxy.port}")) as store,
    ):
        assert append_entry(store, "before")
        server.client.replicaof("127.0.0.1", promoted.port)
        assert not is_writable(store)
        proxy.target_port = promoted.port  # Open connections stay on the demoted server.
        assert append_entry(store, "after")
        assert is_writable(store)


def test_ping_fails_when_redis_is_out_of_memory(server):
    server.client.config_set("maxmemory", server.client.info()["used_memory"] + 500_000)
    with closing(RedisStore(server.url)) as store:
        assert is_writable(store)
        with pytest.raises(HistoryUnavailableError, match="memory"):
            for index in range(1000):
                append_entry(store, str(index))
        assert not is_writable(store)


def test_store_works_without_dangerous_acl_category(server):
    rules = "on >secret ~probewall:* +@all -@dangerous"
    server.client.execute_command("ACL", "SETUSER", "app", *rules.split())
    with closing(RedisStore(f"redis://app:secret@127.0.0.1:{server.port}")) as store:
        assert is_writable(store)
        assert append_entry(store)
        assert list(store.list_logs()) == ["log"]


def test_connection_pool_allows_more_than_100_blocked_threads(server):
    with closing(RedisStore(server.url, timeout=60)) as store, ThreadPoolExecutor(120) as executor:
        append_entry(store)
        server.client.client_pause(50_000, all=False)
        results = executor.map(lambda index: append_entry(store, str(index)), range(120))
        try:
            wait_until(lambda: server.client.info()["blocked_clients"] == 120)
        finally:
            server.client.client_unpause()
        assert all(results)


def test_calls_fail_fast_after_first_timeout(server):
    with closing(RedisStore(server.url, timeout=0.3)) as store:
        wait_until(lambda: is_writable(store))
        [process] = server.list_processes()
        process.suspend()
        try:
            for message in ("Timeout", "has not responded since", "has not responded since"):
                with pytest.raises(HistoryUnavailableError, match=message):
                    append_entry(store)
        finally:
            process.resume()
        wait_until(lambda: is_writable(store))


def test_cluster_is_rediscovered_after_all_addresses_change(cluster):
    with (
        run_redis_cluster() as old_nodes,
        forward_port(old_nodes[0].port) as seed,
        closing(RedisStore(f"redis://127.0.0.1:{seed.port}")) as store,
    ):
        assert append_entry(store)
        for node in old_nodes:
            node.kill()
        assert not is_writable(store)
        seed.target_port = cluster[0].port
        wait_until(lambda: is_writable(store))


@pytest.mark.parametrize("password", ["hunter#2", "1234#two", "hunter/2", "12?hunter", "[hunter"])
def test_unescaped_password_is_rejected_and_omitted_from_error(password):
    with pytest.raises(ValueError, match="Percent-encode") as error_info:
        RedisStore(f"redis://:{password}@127.0.0.1:{find_free_port()}")
    assert "hunter" not in str(error_info.value)
