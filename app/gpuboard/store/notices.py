"""The queue of what is to be told, and how far each receiver has got in it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, func, insert, select, update

from gpuboard.store.episodes import Action
from gpuboard.store.tables import notices, receivers, runs

KEPT = timedelta(days=30)


@dataclass(frozen=True)
class Notice:
    at: datetime
    action: Action
    finding: str
    kind: str
    summary: str


@dataclass(frozen=True)
class Backlog:
    """What one receiver has yet to be told."""

    after: int
    through: int
    oldest: datetime
    newest: datetime


def add(db: Connection, new: Sequence[Notice]) -> None:
    if new:
        db.execute(insert(notices), [asdict(notice) for notice in new])
        # Only after the insert: SQLite would number an empty table from 1 again.
        db.execute(delete(notices).where(notices.c.at < new[0].at - KEPT))


def subscribe(db: Connection, ids: Iterable[str], now: datetime) -> None:
    """A new receiver hears of what happens from now on."""
    latest = db.scalar(select(func.max(notices.c.seq))) or 0
    for receiver in set(ids).difference(db.scalars(select(receivers.c.id))):
        db.execute(insert(receivers).values(id=receiver, told_through=latest, not_before=now))


def backlog(db: Connection, receiver: str, now: datetime) -> Backlog | None:
    """None also while another process is sending it, or the next try is not due."""
    told, at = receivers.c.told_through, notices.c.at
    query = (
        select(told, func.max(notices.c.seq), func.min(at), func.max(at))
        .join_from(receivers, notices, notices.c.seq > told)
        .where(receivers.c.id == receiver, receivers.c.not_before <= now)
        .group_by(told)
    )
    row = db.execute(query).first()
    return Backlog(*row) if row else None


def claim(db: Connection, receiver: str, waiting: Backlog, now: datetime, until: datetime) -> list[Notice]:
    """Gives the notices to the one process that gets here first, and to the others none."""
    unclaimed = update(receivers).filter_by(id=receiver, told_through=waiting.after)
    if not db.execute(unclaimed.where(receivers.c.not_before <= now).values(not_before=until)).rowcount:
        return []
    fields = select(*notices.c["at", "action", "finding", "kind", "summary"])
    query = fields.where(notices.c.seq.between(waiting.after + 1, waiting.through)).order_by(notices.c.seq)
    return [Notice(**row._asdict()) for row in db.execute(query)]


def release(db: Connection, receiver: str, told_through: int, not_before: datetime) -> None:
    own = update(receivers).where(receivers.c.id == receiver, receivers.c.told_through <= told_through)
    db.execute(own.values(told_through=told_through, not_before=not_before))


def old_run_arrived(db: Connection, since: datetime, age: timedelta) -> bool:
    """Whether the last run to arrive did so after `since`, and was already that old."""
    last = db.execute(select(*runs.c["started_at", "received_at"]).order_by(runs.c.seq.desc()).limit(1))
    return any(since < run.received_at and run.received_at - run.started_at > age for run in last.all())
