"""The acknowledgements of 0.1.0, from its database or its export, until they have joined an episode."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select, update

from gpuboard.store.database import among
from gpuboard.store.tables import acknowledgements, runs


@dataclass(frozen=True)
class OldAcknowledgement:
    id: int
    kind: str
    subject: str  # A machine's id, or else words that end in a card's slug.
    at: datetime
    by: str
    note: str | None
    # Of the run through which it was given.
    seq: int
    started_at: datetime
    device: int
    machine: str


_WAITING = (
    select(
        *acknowledgements.c["id", "kind", "subject", "at", "by", "note"],
        *runs.c["seq", "started_at", "device", "machine"],
    )
    .join(runs, runs.c.id == acknowledgements.c.run_id)
    .where(~acknowledgements.c.carried)
    .order_by(acknowledgements.c.at, acknowledgements.c.id)
)


def waiting(db: Connection) -> list[OldAcknowledgement]:
    return [OldAcknowledgement(**row._asdict()) for row in db.execute(_WAITING)]


def mark_carried(db: Connection, ids: list[int]) -> None:
    db.execute(update(acknowledgements).where(among(acknowledgements.c.id, ids)).values(carried=True))
