"""The queue of what is to be told, and how far each receiver has got in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from gpuboard.store import Change
from gpuboard.store.database import among
from gpuboard.store.episodes import Action
from gpuboard.store.tables import notices, receivers, runs

KEPT = timedelta(days=30)
# Runs that are this old on arrival are a bulk load, whose findings open and clear until it ends.
OLD_RUN = timedelta(hours=1)
_LAST_RUNS = 5000
_FIELDS = select(*notices.c["at", "action", "finding", "kind", "summary"]).order_by(notices.c.seq)
_IS_DUE = notices.c.held.is_(None)

Hold = Literal["load", "wavering"]


class Notice(Struct, frozen=True):
    at: datetime
    action: Action
    finding: str
    kind: str
    summary: str
    held: Hold | None = None  # It stays out of the queue until it is let through.


@dataclass(frozen=True)
class Backlog:
    """What one receiver has yet to be told."""

    after: int
    through: int
    oldest: datetime
    newest: datetime


def add(change: Change, new: Sequence[Notice]) -> None:
    """Each finding's notices are told in order. If its clearing was never told, nor is its return."""
    if not new:
        return
    db, now = change.db, new[0].at
    of_these = among(notices.c.finding, {one.finding for one in new})
    outdated = of_these & (notices.c.held == "wavering")
    never_told = set(db.scalars(select(notices.c.finding).where(outdated)))
    db.execute(delete(notices).where(outdated))
    # A load passes through weeks in a moment, and its message must end on how things stand.
    loading = set(db.scalars(select(notices.c.finding).where(of_these, notices.c.held == "load")))
    new = [
        replace(one, held="load") if one.held and one.finding in loading else one
        for one in new
        if not (one.action == "returned" and one.finding in never_told)
    ]
    _let_through(db, among(notices.c.finding, {one.finding for one in new if not one.held}) & ~_IS_DUE, now)
    _append(db, new)
    # The last that was queued stays: SQLite would give its number again.
    db.execute(delete(notices).where(notices.c.at < now - KEPT, notices.c.seq < _last_queued(db)))


def is_holding(db: Connection, hold: Hold, before: datetime) -> bool:
    return db.scalar(select(notices.c.seq).where(_held(hold, before)).limit(1)) is not None


def let_through(change: Change, hold: Hold, before: datetime, now: datetime) -> None:
    _let_through(change.db, _held(hold, before), now)


def _held(hold: Hold, before: datetime) -> ColumnElement[bool]:
    return (notices.c.held == hold) & (notices.c.at <= before)


def _let_through(db: Connection, held: ColumnElement[bool], now: datetime) -> None:
    """They go to the end of the queue, since receivers may have passed their place."""
    _append(db, [replace(notice, at=now) for notice in _read(db, held)])
    db.execute(delete(notices).where(held))


def _append(db: Connection, new: Sequence[Notice]) -> None:
    if new:
        db.execute(insert(notices), [asdict(notice) for notice in new])


def _read(db: Connection, which: ColumnElement[bool]) -> list[Notice]:
    return [Notice(**row._asdict()) for row in db.execute(_FIELDS.where(which))]


def _last_queued(db: Connection) -> int:
    return db.scalar(select(func.max(notices.c.seq)).where(_IS_DUE)) or 0


def subscribe(db: Connection, ids: Iterable[str], now: datetime) -> None:
    """A new receiver hears of what happens from now on."""
    latest = _last_queued(db)
    for receiver in set(ids).difference(db.scalars(select(receivers.c.id))):
        db.execute(insert(receivers).values(id=receiver, told_through=latest, not_before=now))


def backlog(db: Connection, receiver: str, now: datetime) -> Backlog | None:
    """None also while another process is sending it, or the next try is not due."""
    told, at = receivers.c.told_through, notices.c.at
    query = (
        select(told, func.max(notices.c.seq), func.min(at), func.max(at))
        .join_from(receivers, notices, notices.c.seq > told)
        .where(receivers.c.id == receiver, receivers.c.not_before <= now, _IS_DUE)
        .group_by(told)
    )
    row = db.execute(query).first()
    return Backlog(*row) if row else None


def claim(db: Connection, receiver: str, waiting: Backlog, now: datetime, until: datetime) -> list[Notice]:
    """Gives the notices to the one process that gets here first, and to the others none."""
    unclaimed = update(receivers).filter_by(id=receiver, told_through=waiting.after)
    if not db.execute(unclaimed.where(receivers.c.not_before <= now).values(not_before=until)).rowcount:
        return []
    return _read(db, notices.c.seq.between(waiting.after + 1, waiting.through) & _IS_DUE)


def release(db: Connection, receiver: str, told_through: int, not_before: datetime) -> None:
    own = update(receivers).where(receivers.c.id == receiver, receivers.c.told_through <= told_through)
    db.execute(own.values(told_through=told_through, not_before=not_before))


def loading_machines(db: Connection, since: datetime) -> set[str]:
    """Those of which an old run has arrived after `since`."""
    last = select(*runs.c["machine", "started_at", "received_at"]).order_by(runs.c.seq.desc())
    last_runs = last.limit(_LAST_RUNS).subquery()
    arrived = db.execute(select(last_runs).where(last_runs.c.received_at > since))
    return {run.machine for run in arrived if run.received_at - run.started_at > OLD_RUN}
