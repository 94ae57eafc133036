"""Tests of the store protocol and the replica cache, against every store."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from defense import HistoryUnavailableError, MemoryStore, RedisStore, Retention
from defense.history.replica_cache import ReplicaCache
from defense.history.store import LogState
from tests.support.processes import find_free_port, run_redis

RECORD_DTYPE = np.dtype([("value", "<i8")])
TTL_SECONDS = 86400


def create_cache(store, **retention):
    return ReplicaCache(store, RECORD_DTYPE, ["value"], Retention(**retention))


def append_and_read(cache, name, value):
    record = None if value is None else np.array((value,), RECORD_DTYPE)
    with cache.append(name, lambda _: record) as replica:
        assert (
            replica.get_records(range(len(replica)))["value"].tolist() == replica["value"].tolist()
        )
        return replica["value"].tolist()


def test_stale_append_is_rejected_and_returns_new_entries(store):
    [first] = store.append("log", LogState(), b"a", 10, TTL_SECONDS).new_entries
    store.append(
        "log", LogState(first.sequence_number, first.timestamp_us, 1), b"b", 10, TTL_SECONDS
    )
    result = store.append(
        "log", LogState(first.sequence_number, first.timestamp_us, 1), b"c", 10, TTL_SECONDS
    )
    assert (result.is_current, result.length) == (False, 2)
    assert [entry.data for entry in result.new_entries] == [b"b"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from(["append"] * 6 + ["read", "clear"])),
        max_size=60,
    )
)
def test_replicas_read_the_same_bounded_log(store, steps):
    name, expected = uuid.uuid4().hex, []
    caches = [create_cache(store, queries=5) for _ in range(3)]
    for value, (cache_index, step) in enumerate(steps):
        if step == "clear":
            caches[cache_index].clear(name)
            expected = []
        elif step == "append":
            expected = [*expected, value][-5:]
        assert (
            append_and_read(caches[cache_index], name, value if step == "append" else None)
            == expected
        )


def test_concurrent_appends_are_serialized(store):
    caches = [create_cache(store) for _ in range(4)]

    def append_log_length(index):
        with caches[index % 4].append(
            "log", lambda replica: np.array((len(replica),), RECORD_DTYPE)
        ):
            pass

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(append_log_length, range(200)))
    assert append_and_read(create_cache(store), "log", None) == list(range(200))


def test_logs_are_isolated(store):
    cache = create_cache(store)
    append_and_read(cache, "a", 1)
    assert append_and_read(cache, "b", 2) == [2]


def test_entries_expire_after_retention_period(store):
    append_and_read(create_cache(store), "log", 1)
    assert append_and_read(create_cache(store), "log", 2) == [1, 2]
    assert append_and_read(create_cache(store, seconds=1e-6), "log", None) == []


def test_evicted_replica_is_reloaded(store):
    cache = create_cache(store, mirror_bytes=1)
    append_and_read(cache, "a", 1)
    append_and_read(cache, "b", 2)
    assert append_and_read(cache, "a", 3) == [1, 3]


def test_active_log_drops_only_expired_entries():
    now = [0.0]
    cache = create_cache(MemoryStore(clock=lambda: now[0]), seconds=10)
    for now[0] in (0, 6, 12):
        retained = append_and_read(cache, "log", now[0])
    assert retained == [6, 12]


def test_full_memory_store_evicts_least_recently_written_log():
    cache = create_cache(MemoryStore(max_bytes=3 * RECORD_DTYPE.itemsize))
    for name in "abac":
        append_and_read(cache, name, 1)
    assert [len(append_and_read(cache, name, None)) for name in "abc"] == [2, 0, 1]


def test_redis_outage_raises_and_store_reconnects():
    port = find_free_port()
    with closing(RedisStore(f"redis://127.0.0.1:{port}")) as store:
        cache = create_cache(store)
        with run_redis(port):
            append_and_read(cache, "log", 1)
        with pytest.raises(HistoryUnavailableError):
            append_and_read(cache, "log", 2)
        with run_redis(port):
            assert append_and_read(cache, "log", 3) == [3]


def test_remove_entries_updates_store_and_all_replicas(store):
    name, caches = uuid.uuid4().hex, [create_cache(store) for _ in range(2)]
    for value in (1, 2, 3, 2):
        for cache, appended in zip(caches, (value, None), strict=True):
            append_and_read(cache, name, appended)
    store.remove_entries(name, np.array(2, "<i8").tobytes())
    assert (
        append_and_read(caches[0], name, 4) == append_and_read(caches[1], name, None) == [1, 3, 4]
    )
    assert name in store.list_logs()
    for value in (1, 3, 4):
        store.remove_entries(name, np.array(value, "<i8").tobytes())
    assert append_and_read(caches[0], name, None) == []
