"""Rebuilding all derived data, as after an upgrade, when the catalogue may know devices by other slugs."""

import logging
from contextlib import suppress

import filelock
from sqlalchemy import select, true, update

from gpuboard.store import Change, derivation, rebuild, slugs
from gpuboard.store.database import Database
from gpuboard.store.tables import devices, machines, runs, state

logger = logging.getLogger(__name__)

_MARK = select(state.c.derivation)


def is_current(database: Database) -> bool:
    with database.read() as db:
        return bool(db.scalar(_MARK) == derivation.current())


def rebuild_if_outdated(database: Database) -> None:
    """One transaction, so a process that is killed changes nothing. Others wait, and find it done."""
    while not is_current(database):
        with suppress(filelock.Timeout), database.alter() as db:
            # The lock also waits for the write of a server that is already running.
            if db.scalar(_MARK.with_for_update()) != derivation.current():
                db.execute(update(state).values(derivation=derivation.current()))
                if db.scalar(select(runs.c.seq).limit(1)):
                    logger.info("This release works out figures anew from the stored runs, once.")
                    logger.info("Rebuilt from %d runs.", rebuild_all(Change.begin(db, settings=True)))
            return
        logger.info("Waiting for another process that is writing to %s.", database)


def rebuild_all(change: Change) -> int:
    """Counts the runs."""
    slugs.identify_again(change)
    count = rebuild.refile(change, true())
    machine_ids, device_ids = (change.db.scalars(select(table.c.id)).all() for table in (machines, devices))
    rebuild.keep_apart(change, machine_ids, device_ids)
    return count
