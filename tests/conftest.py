import os

import pytest
from hypothesis import settings

from tests.support.processes import run_postgres, run_redis, run_redis_cluster
from tests.support.service_client import GATEWAY_TOKEN, METRICS_TOKEN, run_service

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _clear_settings_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PROBEWALL_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def redis_url():
    with run_redis() as url:
        yield url


@pytest.fixture(scope="session")
def postgres_url():
    with run_postgres() as program:
        yield program.url


@pytest.fixture(scope="session")
def cluster():
    with run_redis_cluster() as nodes:
        yield nodes


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """A server with default settings, except for a small model and fixed tokens."""
    tokens = {"gateway_token": GATEWAY_TOKEN, "metrics_token": METRICS_TOKEN}
    with run_service(tmp_path_factory.mktemp("service"), **tokens) as client:
        yield client


@pytest.fixture
def key(service):
    return service.create_account()[1]
