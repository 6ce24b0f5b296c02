"""What has been imported already."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import Connection, select

from gpuagent import report
from gpuagent.definitions import Precision
from gpuboard.store.database import among
from gpuboard.store.filing import parse_stored
from gpuboard.store.tables import devices, documents, results, runs


class StoredTiming(NamedTuple):
    run: UUID
    started_at: datetime
    device_id: str
    workload: str
    precision: Precision
    size: int
    implementation: str
    seconds: float


def stored_timings(db: Connection, device_ids: Collection[str]) -> list[StoredTiming]:
    """The results of these devices that are not retracted, in order of arrival."""
    case = results.c["workload", "precision", "size", "implementation"]
    query = (
        select(runs.c.id, runs.c.started_at, devices.c.id, *case, results.c.seconds)
        .join_from(devices, runs)
        .join(results, results.c.run == runs.c.seq)
        .where(among(devices.c.id, device_ids), runs.c.retracted_at.is_(None), results.c.seconds.is_not(None))
        .order_by(runs.c.seq, results.c.position)
    )
    return list(map(StoredTiming._make, db.execute(query)))


def stored_run(db: Connection, run_id: UUID) -> report.Run:
    query = select(documents.c.body).join_from(runs, documents).where(runs.c.id == run_id)
    return parse_stored(db.execute(query).scalar_one())
