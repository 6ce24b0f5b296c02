import shutil

import pytest

from gpuboard.store import Store
from tests.support.postgres import Postgres
from tests.support.server import Server, Service


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/gpuboard.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def new_sqlite(tmp_path_factory):
    """Gives the URL of a database in a folder. A copy is quicker than a migration."""
    empty = tmp_path_factory.mktemp("empty") / "gpuboard.db"
    Store(f"sqlite:///{empty}").close()
    return lambda folder: f"sqlite:///{shutil.copy(empty, folder)}"


@pytest.fixture
def service(new_sqlite, tmp_path):
    with Service(new_sqlite(tmp_path)) as running:
        yield running


@pytest.fixture
def any_service(database_url):
    with Service(database_url) as running:
        yield running


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as running:
        yield running
