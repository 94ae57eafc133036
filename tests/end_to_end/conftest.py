import pytest

from tests.end_to_end.replicas import ReplicaSet
from tests.support.processes import create_redis_program, run_postgres


@pytest.fixture(scope="package")
def replica_set(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("replicas")
    settings = {"signup": "open", "signups_per_hour": 4, "drain_seconds": 2}
    with create_redis_program() as redis, run_postgres() as postgres:
        settings |= {"redis_url": redis.url, "database_url": postgres.url}
        with ReplicaSet(data_directory, **settings) as replica_set:
            replica_set.redis, replica_set.postgres = redis, postgres
            replica_set.start_replicas(0, 1, 2)
            yield replica_set
