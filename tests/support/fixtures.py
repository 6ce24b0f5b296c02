import io
import os
import shutil
import sys
from types import SimpleNamespace

import pytest

from gpuboard.cli import main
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


@pytest.fixture(scope="session")
def migrated_postgres(postgres):
    """The name of a database to copy."""
    Store(url := postgres.new_database()).close()
    return url.rpartition("/")[2]


@pytest.fixture(params=["sqlite", "postgres"])
def any_service(request, new_sqlite, tmp_path):
    if request.param == "sqlite":
        url = new_sqlite(tmp_path)
    else:
        postgres, template = map(request.getfixturevalue, ("postgres", "migrated_postgres"))
        url = postgres.new_database(f"TEMPLATE {template}")
    with Service(url) as running:
        yield running


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as running:
        yield running


@pytest.fixture
def gpuboard(monkeypatch, capsys):
    """Runs the command in this process, on the database that it is given."""
    for name in [name for name in os.environ if name.startswith("GPUBOARD_")]:
        monkeypatch.delenv(name)

    def run(database_url, *arguments, code=0, stdin=b""):
        monkeypatch.setenv("GPUBOARD_DATABASE_URL", database_url)
        monkeypatch.setattr(sys, "argv", ["gpuboard", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        status = stopped.value.code
        if isinstance(status, str):
            status, err = 1, err + status
        assert status == code, err
        return SimpleNamespace(out=out, err=err)

    return run
