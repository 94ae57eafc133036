from contextlib import closing

import pytest

from service.db.database import Database
from service.db.repositories import Repositories
from service.settings import Settings


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    return Settings(data_dir=tmp_path, database_url=url)


@pytest.fixture
def database(settings):
    with closing(Database(settings)) as database:
        yield database


@pytest.fixture
def repositories(database, settings):
    return Repositories(database, settings, "cli")
