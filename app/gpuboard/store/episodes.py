"""An episode is one spell of a finding, from its opening until it clears, with all that was said of it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select

from gpuboard.store import Change
from gpuboard.store.database import AMONG, in_batches, rows_among
from gpuboard.store.tables import episode_machines, episodes

Action = Literal["opened", "worsened", "acknowledged", "noted", "reopened", "cleared", "returned"]


class FaultState(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a finding says of one device or machine. Times are those of runs, not of their arrival."""

    subject: str
    began: datetime  # When it was last seen sound, or else first seen.
    through: datetime  # Its latest run.
    size: float = 0  # The rate lost, as a log ratio.
    parts: tuple[int, ...] = ()  # A checksum of each thing that is wrong, such as a case that fails.


class Event(msgspec.Struct, frozen=True):
    at: datetime
    action: Action
    by: str | None = None  # None for what gpuboard saw by itself.
    text: str | None = None  # An admin's note, or else the finding's summary at the time.


class Episode(msgspec.Struct, frozen=True):
    id: UUID
    finding: str
    kind: str
    summary: str
    since: datetime
    machines: dict[str, datetime | None]  # Each that it has concerned, and when it ceased to.
    faults: tuple[FaultState, ...]  # As last reported or acknowledged. Anything beyond them is news.
    seen: str  # Changes with each such piece of news.
    events: tuple[Event, ...]
    acknowledged: Event | None = None
    cleared_at: datetime | None = None

    @property
    def opened_at(self) -> datetime:
        return self.events[0].at

    @property
    def remarks(self) -> list[Event]:
        """What admins did and wrote."""
        return [event for event in self.events if event.by is not None]


_DECODER = msgspec.json.Decoder(Episode)
_BODIES = select(episodes.c.body)
_CLEARED_OF = _BODIES.where(episodes.c.finding.in_(AMONG), ~episodes.c.live).order_by(episodes.c.opened_at)
_NEWEST_FIRST = (episodes.c.opened_at.desc(), episodes.c.id)


def last_revision(db: Connection) -> int:
    """Of the latest write to any episode."""
    return db.scalar(select(func.max(episodes.c.revision))) or 0


def live(db: Connection) -> dict[str, Episode]:
    """Those that have not cleared, by the id of their finding."""
    return {episode.finding: episode for episode in _read(db, episodes.c.live)}


def last_cleared(db: Connection, findings: Iterable[str]) -> dict[str, Episode]:
    found = (_DECODER.decode(row.body) for row in rows_among(db, _CLEARED_OF, findings))
    return {episode.finding: episode for episode in found}


def of_finding(db: Connection, finding: str, limit: int | None = None) -> list[Episode]:
    return _read(db, episodes.c.finding == finding, limit)


def of_machine(db: Connection, machine_id: str, limit: int | None = None, offset: int = 0) -> list[Episode]:
    concerned = select(episode_machines.c.episode).filter_by(machine=machine_id)
    return _read(db, episodes.c.id.in_(concerned), limit, offset)


def _read(
    db: Connection, which: ColumnElement[bool], limit: int | None = None, offset: int = 0
) -> list[Episode]:
    query = _BODIES.where(which).order_by(*_NEWEST_FIRST).limit(limit).offset(offset or None)
    return [_DECODER.decode(body) for body in db.scalars(query).all()]


def save(change: Change, changed: Sequence[Episode]) -> None:
    if not changed:
        return
    _delete(change.db, [episode.id for episode in changed])
    rows = [
        {
            "id": episode.id,
            "finding": episode.finding,
            "opened_at": episode.opened_at,
            "live": episode.cleared_at is None,
            "revision": change.revision,
            "body": msgspec.json.encode(episode),
        }
        for episode in changed
    ]
    change.db.execute(insert(episodes), rows)
    places = [{"machine": machine, "episode": one.id} for one in changed for machine in one.machines]
    change.db.execute(insert(episode_machines), places)


def _delete(db: Connection, ids: Sequence[UUID]) -> None:
    for some in in_batches(ids):
        db.execute(delete(episode_machines).where(episode_machines.c.episode.in_(some)))
        db.execute(delete(episodes).where(episodes.c.id.in_(some)))


def exported(db: Connection) -> Iterator[Any]:
    for body in db.scalars(_BODIES.order_by(episodes.c.opened_at, episodes.c.id)).all():
        yield msgspec.json.decode(body)


def load(change: Change, record: Any) -> None:
    """Adds an exported episode, and loses nothing that an admin wrote on either side."""
    loaded = msgspec.convert(record, Episode)
    if not (loaded.events and loaded.machines):
        raise ValueError("an episode has events and machines")
    stored = of_finding(change.db, loaded.finding)
    rival = next((episode for episode in stored if episode.id == loaded.id), None)
    if rival is None and loaded.cleared_at is None:
        rival = next((episode for episode in stored if episode.cleared_at is None), None)
    if rival is None:
        save(change, [loaded])
        return
    # A finding has one live episode. It stands as it does on the side where an admin acted last.
    unknown = [event for event in loaded.remarks if event not in rival.events]
    is_ahead = unknown and all(event.at < unknown[-1].at for event in rival.remarks)
    leader = loaded if is_ahead and rival.cleared_at is None and loaded.cleared_at is None else rival
    events = tuple(sorted(dict.fromkeys((*rival.events, *loaded.events)), key=lambda event: event.at))
    save(change, [msgspec.structs.replace(leader, id=rival.id, events=events)])
