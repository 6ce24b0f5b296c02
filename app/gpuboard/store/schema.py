"""Bring a database's schema up to this release's."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from gpuboard.errors import Problem
from gpuboard.store import sqlite_log
from gpuboard.store.database import Database
from gpuboard.store.tables import metadata

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the migrations inside the package; a checkout has them at its root.
MIGRATIONS = (
    _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parents[1] / "migrations"
)
_REVISION = "SELECT revision FROM state"


def migrate(database: Database, *, create: bool) -> None:
    if database.sqlite and database.sqlite.path.exists() and not database.sqlite.writable:
        raise Problem(503, f"Cannot write to {database} or its folder. gpuboard backup can still copy it.")
    if not create and not exists(database):
        raise missing(database)
    if database.sqlite:
        database.sqlite.open(create=True)
    if is_current(database):
        if database.sqlite:
            database.sqlite.use_log()  # Another program's copy may have come without.
        return
    # Alembic is slow to import and nearly every start has nothing for it to do.
    from alembic import command
    from alembic.config import Config

    with database.alter() as db:
        if not _is_current(db, database):
            config = Config(attributes={"connection": db})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")


def missing(database: Database) -> Problem:
    return Problem(404, f"There is no gpuboard database at {database}. Check GPUBOARD_DATABASE_URL.")


def is_current(database: Database) -> bool:
    with database.read() as db:
        return _is_current(db, database)


def exists(database: Database) -> bool:
    if database.file and not database.file.exists():  # Connecting would make it.
        return False
    with database.read() as db:
        return _is_versioned(db)


def discard_if_unwritten(database: Database) -> None:
    """Takes back a new database in which nothing was stored. It must be closed."""
    if file := database.sqlite:
        file.remove_if(lambda: _is_unwritten(file.path))
        return
    with closing(database), database.alter() as db:
        if _is_versioned(db) and db.scalar(text(f"{_REVISION} FOR UPDATE")) == 0:
            metadata.drop_all(db)
            db.exec_driver_sql("DROP TABLE alembic_version")


def _is_unwritten(file: Path) -> bool:
    with closing(sqlite_log.connect(file)) as connection:
        return bool(connection.execute(_REVISION).fetchone() == (0,))


def _is_versioned(db: Connection) -> bool:
    # With an old SQLite, has_table() misses a table that another process made after this one connected.
    return "alembic_version" in inspect(db).get_table_names()


def _is_current(db: Connection, database: Database) -> bool:
    if not _is_versioned(db):
        return False
    version = db.scalar(text("SELECT version_num FROM alembic_version"))
    known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
    if version is not None and version not in known:
        raise Problem(
            409,
            f"{database} has schema {version}, from a newer release or another program; "
            f"this release knows up to {known[-1]}. Nothing was changed. Upgrade gpuboard to open it.",
        )
    return bool(version == known[-1])
