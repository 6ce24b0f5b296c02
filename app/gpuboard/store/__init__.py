"""The database and the lab that it holds. All SQL is in this package."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from sqlalchemy import Connection, Text, bindparam, func, select, update

from gpuboard.lab import Lab
from gpuboard.store import derivation
from gpuboard.store.database import Database
from gpuboard.store.schema import migrate
from gpuboard.store.snapshot import MARK_LENGTH, TRAIL_LENGTH, Snapshot, refresh
from gpuboard.store.tables import state

_TRAIL = select(state.c.trail)
_REVISION = select(state.c.revision, state.c.derivation)
_NEXT_TRAIL = func.substr(bindparam("mark", type_=Text) + state.c.trail, 1, TRAIL_LENGTH)
_NEXT_REVISION = update(state).values(revision=state.c.revision + 1, trail=_NEXT_TRAIL)
_NEXT_SETTINGS = _NEXT_REVISION.values(settings_revision=state.c.revision + 1)


class Change(NamedTuple):
    """An open transaction, and the revision with which it stamps the rows that it alters."""

    db: Connection
    revision: int

    @classmethod
    def begin(cls, db: Connection, *, settings: bool) -> Self:
        """`settings` means that tokens, prices or matches may change."""
        mark = secrets.token_hex(MARK_LENGTH // 2)
        db.execute(_NEXT_SETTINGS if settings else _NEXT_REVISION, {"mark": mark})
        row = db.execute(_REVISION).one()
        derivation.require_current(row.derivation)
        return cls(db, row.revision)


class Store:
    def __init__(self, database_url: str, *, create: bool = True, derive: bool = True) -> None:
        """Without `derive`, outdated figures are left as they are, and only `database` may be used."""
        from gpuboard.store.upgrade import rebuild_if_outdated  # It is built on this module.

        self.database = Database(database_url)
        self._snapshot: Snapshot | None = None
        self._refreshing = threading.Lock()
        try:
            migrate(self.database, create=create)
            if derive:
                rebuild_if_outdated(self.database)
        except BaseException:
            self.close()
            raise

    def snapshot(self) -> Snapshot:
        """Holds all that was committed before the call, by whichever process."""
        with self.database.read() as db:
            trail, known = db.scalar(_TRAIL), self._snapshot
            if known and known.trail == trail:
                return known
            with self._refreshing:
                if self._snapshot is None or self._snapshot.trail != trail:
                    with self.database.one_moment(db):
                        self._snapshot = refresh(db, self._snapshot)
                return self._snapshot

    def lab(self) -> Lab:
        return self.snapshot().lab

    @contextmanager
    def change(self, *, settings: bool = False, dry_run: bool = False) -> Iterator[Change]:
        """One writer at a time across all processes."""
        with self.database.write() as db:
            yield Change.begin(db, settings=settings)
            if dry_run:
                db.rollback()

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
