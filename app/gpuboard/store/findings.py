"""The queries behind findings: one device's history."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, Row, Text, bindparam, cast, func, literal_column, select

from gpuagent.definitions import ResultKey
from gpuboard.lab import DeviceRecord
from gpuboard.store import run_features
from gpuboard.store.run_features import DRIVER, MACHINE, OS, RunFeatures, RunRef
from gpuboard.store.tables import results, runs
from gpuboard.store.verifications import HealthCheck, health_checks

# A history is its newest runs and then one a day, so that hourly runs do not push a fault out of sight.
NEWEST_RUNS = 24
EARLIER_DAYS = 60
_LISTED_RUNS = 1500
_WRONG_RUNS = 30
_MOST_ONSETS = 5
_MOST_UPGRADES = 8
_LEVEL_RUNS = 4  # Enough to show a level, with one bad run among them.
_RUNS_A_SPAN = 24

_OF_DEVICE = (runs.c.device == bindparam("device"), runs.c.retracted_at.is_(None), ~runs.c.imported)
_LISTING = (
    select(runs.c.seq, runs.c.started_at, runs.c.machine, runs.c.measured, runs.c.driver, runs.c.os)
    .add_columns(cast(runs.c.software, Text).label("libraries"))
    .where(*_OF_DEVICE, runs.c.measured.is_not(None))
    .order_by(runs.c.started_at.desc(), runs.c.id.desc())
    .limit(_LISTED_RUNS)
)
_FEATURES = runs.c["seq", "id", "started_at", "machine", "machine_name", "driver", "os", "software", "digest"]
_CHOSEN = select(*_FEATURES).where(runs.c.seq.in_(bindparam("seqs", expanding=True)))
# A partial index is used only where its condition is spelled out, not bound.
_IS_WRONG = runs.c.wrong > literal_column("0")
_WRONG = (
    select(*_FEATURES, func.count().over().label("total"))
    .where(*_OF_DEVICE, _IS_WRONG)
    .order_by(runs.c.seq.desc())
    .limit(_WRONG_RUNS)
)


@dataclass(frozen=True)
class DeviceHistory:
    """Each list is oldest first, and none holds a retracted or imported run."""

    runs: Sequence[RunFeatures]  # A sample of a long history. Runs of `gpuagent check` are not in it.
    times: Sequence[datetime]  # Of recent runs, sampled or not.
    last_runs: Mapping[str, RunRef]  # In each machine that those came from.
    wrong: Sequence[RunFeatures] = ()  # The runs with a wrong answer that arrived last.
    wrong_count: int = 0
    health: Sequence[HealthCheck] = ()


def history(
    db: Connection, record: DeviceRecord, spans: Sequence[tuple[datetime, datetime]] = ()
) -> DeviceHistory:
    """The sample is denser between the times of each span."""
    device = record.key
    listing = db.execute(_LISTING, {"device": device}).all()
    wrong = db.execute(_WRONG, {"device": device}).all()
    chosen = {*_sample(listing), *_onsets(db, record), *_within(listing, spans)}
    last = {row.machine: row.seq for row in reversed(listing)}.values()
    rows = db.execute(_CHOSEN, {"seqs": [*chosen, *last]}).all()
    return DeviceHistory(
        runs=_features([row for row in rows if row.seq in chosen]),
        last_runs={row.machine: RunRef(row.seq, row.id, row.started_at) for row in rows if row.seq in last},
        times=[row.started_at for row in reversed(listing)],
        wrong=_features(wrong),
        wrong_count=wrong[0].total if wrong else 0,
        health=health_checks(db, device),
    )


def _onsets(db: Connection, device: DeviceRecord) -> Iterator[int]:
    """However long a case has been failing, the run in which it last worked, and the next."""
    times = {gap.last_good_at for gap in device.gaps.values() if gap.verdict == "failed" and gap.last_good_at}
    for time in heapq.nlargest(_MOST_ONSETS, times):
        query = select(runs.c.seq).where(*_OF_DEVICE, runs.c.measured.is_not(None), runs.c.started_at >= time)
        yield from db.scalars(query.order_by(runs.c.started_at).limit(2), {"device": device.key})


def _within(
    listing: Sequence[Row[*tuple[Any, ...]]], spans: Sequence[tuple[datetime, datetime]]
) -> Iterator[int]:
    for start, end in spans:
        inside = [row.seq for row in listing if start < row.started_at < end]
        yield from inside[:: math.ceil(len(inside) / _RUNS_A_SPAN) or 1]


def _sample(newest_first: Sequence[Row[*tuple[Any, ...]]]) -> list[int]:
    """The newest runs, the fullest run of each earlier day, and the last one that measured anything.

    A level may last only hours, so the first runs are in it too, and those on each side of an upgrade.
    """
    fullest: dict[date, Row[*tuple[Any, ...]]] = {}
    covered = newest_first
    for place, row in enumerate(newest_first[NEWEST_RUNS:], NEWEST_RUNS):
        day = row.started_at.date()
        if day not in fullest and len(fullest) == EARLIER_DAYS:
            covered = newest_first[:place]
            break
        if day not in fullest or row.measured >= fullest[day].measured:
            fullest[day] = row
    last_good = next(([row] for row in newest_first if row.measured), [])
    versions = pairwise((row.driver, row.os, row.libraries) for row in covered)
    upgrades = [place for place, (new, old) in enumerate(versions, 1) if new != old][:_MOST_UPGRADES]
    edges = (
        row
        for at in (*upgrades, len(covered))
        for row in covered[max(at - _LEVEL_RUNS, 0) : at + _LEVEL_RUNS]
    )
    return [row.seq for row in (*newest_first[:NEWEST_RUNS], *fullest.values(), *last_good, *edges)]


def _features(rows: Sequence[Row[*tuple[Any, ...]]]) -> list[RunFeatures]:
    features = []
    names = {row.machine: row.machine_name for row in rows}  # A renamed machine is the same one.
    for row in rows:
        named = row.software | {DRIVER: row.driver, OS: row.os, MACHINE: names[row.machine]}
        versions = {name: version for name, version in named.items() if version}
        features.append(run_features.unpack(row.digest, RunRef(row.seq, row.id, row.started_at), versions))
    return sorted(features, key=lambda run: (run.ref.at, run.ref.id))


def result_position(db: Connection, run: UUID, case: ResultKey) -> int | None:
    """The place of a case in a run, or failing that of the most similar one of its workload."""
    alike = ((results.c[name] == getattr(case, name)).desc() for name in ("precision", "backend", "size"))
    query = select(results.c.position).join(runs, runs.c.seq == results.c.run)
    query = query.where(runs.c.id == run, results.c.workload == case.workload)
    position: int | None = db.scalar(query.order_by(*alike, results.c.size.desc()).limit(1))
    return position
