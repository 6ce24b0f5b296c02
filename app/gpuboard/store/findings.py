"""The queries behind findings: one device's history, and acknowledgements."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, insert, literal_column, select

from gpuboard.findings.causes import DRIVER, OS
from gpuboard.findings.finding import Acknowledgement, Acknowledgements, Finding
from gpuboard.findings.observations import History, Observation, RunRef
from gpuboard.store import Change, Store, run_features
from gpuboard.store.tables import acknowledgements, runs

# A history is its newest runs and then one a day, so that hourly runs do not push a fault out of sight.
NEWEST_RUNS = 24
EARLIER_DAYS = 60
_LISTED_RUNS = 1500
_WRONG_RUNS = 30

_OF_DEVICE = (runs.c.device == bindparam("device"), runs.c.retracted_at.is_(None), ~runs.c.imported)
_LISTING = (
    select(runs.c.seq, runs.c.started_at, runs.c.measured)
    .where(*_OF_DEVICE, runs.c.measured.is_not(None))
    .order_by(runs.c.started_at.desc(), runs.c.id.desc())
    .limit(_LISTED_RUNS)
)
_OBSERVED = runs.c["seq", "id", "started_at", "driver", "os", "software", "digest"]
_CHOSEN = select(*_OBSERVED).where(runs.c.seq.in_(bindparam("seqs", expanding=True)))
# A partial index is used only where its condition is spelled out, not bound.
_IS_WRONG = runs.c.wrong > literal_column("0")
_WRONG = (
    select(*_OBSERVED, func.count().over().label("total"))
    .where(*_OF_DEVICE, _IS_WRONG)
    .order_by(runs.c.seq.desc())
    .limit(_WRONG_RUNS)
)
_ACKNOWLEDGED = (
    select(acknowledgements, runs.c.seq)
    .join(runs, runs.c.id == acknowledgements.c.run_id)
    .order_by(runs.c.seq, acknowledgements.c.id)
)


def history(db: Connection, device: int) -> History:
    listing = db.execute(_LISTING, {"device": device}).all()
    wrong = db.execute(_WRONG, {"device": device}).all()
    return History(
        runs=_observations(db.execute(_CHOSEN, {"seqs": _sample(listing)}).all()),
        times=[started_at for _, started_at, _ in reversed(listing)],
        wrong=_observations(wrong),
        wrong_count=wrong[0].total if wrong else 0,
    )


def _sample(newest_first: Sequence[Row[*tuple[Any, ...]]]) -> list[int]:
    """The newest runs, the fullest run of each earlier day, and the last one that measured anything."""
    fullest: dict[object, tuple[int, int]] = {}
    for seq, started_at, measured in newest_first[NEWEST_RUNS:]:
        day = started_at.date()
        if day not in fullest and len(fullest) == EARLIER_DAYS:
            break
        if day not in fullest or measured >= fullest[day][1]:
            fullest[day] = seq, measured
    last_good = next(([row.seq] for row in newest_first if row.measured), [])
    return [
        *(row.seq for row in newest_first[:NEWEST_RUNS]),
        *(seq for seq, _ in fullest.values()),
        *last_good,
    ]


def _observations(rows: Sequence[Row[*tuple[Any, ...]]]) -> list[Observation]:
    observations = []
    for seq, run_id, started_at, driver, os, software, packed, *_ in rows:
        versions = {
            name: version for name, version in (software | {DRIVER: driver, OS: os}).items() if version
        }
        observations.append(run_features.unpack(packed, RunRef(seq, run_id, started_at), versions))
    return sorted(observations, key=lambda observation: (observation.run.at, observation.run.id))


def read_acknowledgements(db: Connection) -> Acknowledgements:
    rows = db.execute(_ACKNOWLEDGED)
    return {(row.kind, row.subject): Acknowledgement(row.seq, row.at, row.by, row.note) for row in rows}


def carry_acknowledgements(change: Change, old_card: str, new_card: str) -> None:
    """A subject ends in its card's slug. The rows are copied, since other devices may stay behind."""
    columns = acknowledgements.c["kind", "subject", "run_id", "at", "by", "note"]
    rows = change.db.execute(select(*columns).order_by(acknowledgements.c.id)).all()
    present = {(row.kind, row.subject, row.at) for row in rows}
    for row in rows:
        what, _, card = row.subject.rpartition(" ")
        subject = f"{what} {new_card}"
        if card == old_card and (row.kind, subject, row.at) not in present:
            change.db.execute(insert(acknowledgements), row._asdict() | {"subject": subject})


def acknowledge(store: Store, finding: Finding, by: str, note: str | None) -> None:
    shared = {"kind": finding.kind, "at": datetime.now(UTC), "by": by, "note": note}
    rows = [
        shared | {"subject": episode.subject, "run_id": episode.through.id} for episode in finding.episodes
    ]
    with store.change() as change:
        change.db.execute(insert(acknowledgements), rows)
