"""Copies of a SQLite database: making one, reading from one, and putting one back."""

import os
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import filelock
from sqlalchemy.exc import DBAPIError

from gpuboard.errors import Problem
from gpuboard.store import Store, schema, sqlite_log, upgrade
from gpuboard.store.database import Database, address_of, cause
from gpuboard.store.sqlite_file import SqliteFile

_ONLY_SQLITE = "Only SQLite is copied this way. For Postgres, use pg_dump and pg_restore, or gpuboard export."


def back_up(address: str, target: Path) -> None:
    """Fills the empty file `target`. The source keeps its schema, and may be on a read-only disk."""
    with _readable(address) as database:
        if database.file is None:
            raise Problem(400, _ONLY_SQLITE)
        if damage := _copy(database.file, target, "quick_check"):
            raise Problem(
                500, f"The database is malformed ({damage}). No backup was made: keep the earlier ones."
            )


@contextmanager
def unchanged_store(address: str, *, derive: bool = False) -> Iterator[Store]:
    """For reading. An earlier release's SQLite file is upgraded in a copy; with `derive`, its figures too."""
    with _readable(address) as database, ExitStack() as stack:
        is_current = schema.is_current(database) and (not derive or upgrade.is_current(database))
        if database.file:
            address = address_of(database.file)
            if not is_current:
                copy = stack.enter_context(_scratch()) / database.file.name
                copy.touch(0o600)
                back_up(address, copy)
                address = address_of(copy)
        elif derive and not is_current:
            raise Problem(409, f"An earlier release wrote {database}. Upgrade it with: gpuboard rebuild")
        yield stack.enter_context(Store(address, create=False, derive=derive))


def restore(address: str, backup: Path) -> Path | None:
    """Returns where the database that it replaced is kept."""
    live = Database(address).sqlite
    if live is None:
        raise Problem(400, _ONLY_SQLITE)
    if not backup.is_file():
        raise Problem(404, f"There is no file {backup}.")
    if live.path.exists() and backup.samefile(live.path):
        raise Problem(400, f"{backup} is the database itself. Give a backup of it.")
    live.path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with _scratch(live.path.parent) as folder:
        draft = _checked_copy(backup, folder)
        try:
            with live.alone(timeout=1):
                return _replace(live, draft)
        except filelock.Timeout:
            raise Problem(409, f"A server or a command is using {live.path}. Stop it first.") from None


def _checked_copy(backup: Path, folder: Path) -> Path:
    source, draft = _copy_files(backup, folder), folder / "draft"
    draft.touch(0o600)
    try:
        with closing(Database(address_of(source))) as database:
            if not schema.exists(database):
                raise Problem(422, "it holds no gpuboard database")
            if damage := _copy(source, draft, "integrity_check"):
                raise Problem(422, f"it is damaged ({damage})")
        with Store(address_of(draft)) as store:
            store.lab()
    except (Problem, DBAPIError, sqlite3.Error) as error:
        reason = cause(error).replace(str(draft), "it").rstrip(".")
        hint = " An export is loaded with gpuboard import." if "not a database" in reason else ""
        raise Problem(422, f"{backup} was not restored: {reason}.{hint}") from None
    return draft


def _replace(live: SqliteFile, draft: Path) -> Path | None:
    kept = None
    live.share_access(draft)
    if any(part.exists() for part in live.parts):
        kept = live.set_aside(live.parts, "replaced")
    publish(draft, live.path)
    return kept


def publish(draft: Path, path: Path) -> None:
    """The draft takes the name only when it is on disk."""
    with draft.open("rb+") as stream:
        os.fsync(stream.fileno())
    draft.rename(path)
    if sys.platform != "win32":  # The new name is in the folder, which only Windows cannot open.
        parent = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(parent)
        finally:
            os.close(parent)


@contextmanager
def _readable(address: str) -> Iterator[Database]:
    """SQLite writes beside a file even to read it, so one on a read-only disk is read from a copy."""
    with ExitStack() as stack:
        database = named = Database(address)
        if named.sqlite and named.sqlite.path.exists() and not named.sqlite.writable:
            copy = _copy_files(named.sqlite.path, stack.enter_context(_scratch()))
            database = Database(address_of(copy))
        stack.callback(database.close)
        if not schema.exists(database):
            raise schema.missing(named)
        yield database


def _copy(source: Path, target: Path, check: str) -> str | None:
    """Returns the damage, if any, since pages are copied unread."""
    with closing(sqlite_log.connect(source)) as original, closing(sqlite_log.connect(target)) as copy:
        original.backup(copy)
        if damage := sqlite_log.damage(copy, check):
            return damage
        sqlite_log.stamp(copy)  # No log of the source's will pass for the copy's.
    return None


def _copy_files(file: Path, folder: Path) -> Path:
    """Copies a database that nobody is writing, with its log."""

    def versions() -> dict[str, tuple[int, int]]:
        paths = {ending: sqlite_log.beside(file, ending) for ending in ("", "-wal", "-journal")}
        found = {ending: path.stat() for ending, path in paths.items() if path.exists()}
        return {ending: (stat.st_mtime_ns, stat.st_size) for ending, stat in found.items()}

    copy, before = folder / "copy.db", versions()
    for ending in before:
        shutil.copyfile(sqlite_log.beside(file, ending), sqlite_log.beside(copy, ending))
    if versions() != before:
        raise Problem(
            409, f"{file} changed while it was read. Run gpuboard backup as the user who writes it."
        )
    return copy


@contextmanager
def _scratch(parent: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=parent, prefix=".gpuboard-") as folder:
        yield Path(folder).resolve()
