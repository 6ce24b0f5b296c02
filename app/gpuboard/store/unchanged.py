"""Reading the lab without writing to its database, not even to upgrade it."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select

from gpuboard.errors import Problem
from gpuboard.lab import Lab
from gpuboard.store import Store, derivation, schema
from gpuboard.store.backups import back_up, unchanged_store
from gpuboard.store.database import Database, address_of
from gpuboard.store.tables import state


def unchanged_lab(address: str) -> Lab:
    """A SQLite file of an earlier release is brought up to date in a copy."""
    with closing(Database(address)) as database:
        outdated = Problem(409, f"An earlier release wrote {database}. Upgrade it with: gpuboard rebuild")
        if not database.file and schema.exists(database) and not schema.is_current(database):
            raise outdated
    with unchanged_store(address) as store:
        with store.database.read() as db:
            is_current = db.scalar(select(state.c.derivation)) == derivation.current()
        if is_current:
            return store.lab()
        if not store.database.file:
            raise outdated
        with TemporaryDirectory() as folder:
            copy = Path(folder, "copy.db")
            copy.touch(0o600)
            back_up(address_of(store.database.file), copy)
            with Store(address_of(copy)) as upgraded:
                return upgraded.lab()
