from contextlib import closing

import pytest

from defense import MemoryStore, RedisStore


@pytest.fixture(params=["memory", "redis", "cluster"])
def store(request):
    if request.param == "memory":
        yield MemoryStore()
        return
    is_cluster = request.param == "cluster"
    url = (
        request.getfixturevalue("cluster")[0].url
        if is_cluster
        else request.getfixturevalue("redis_url")
    )
    with closing(RedisStore(url)) as redis_store:
        with redis_store.connection.use_client() as client:
            client.flushall()
        yield redis_store
