"""Verifications and health readings: what is noted of them beside a run, and the queries that find them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, and_, bindparam, exists, func, select

from gpuagent import report
from gpuagent.baselines import SETTLED_MINUTES, pooled, sets_a_baseline
from gpuagent.health import Symptom, symptoms
from gpuboard.store import Store
from gpuboard.store.database import among
from gpuboard.store.run_features import RunRef
from gpuboard.store.tables import documents, runs

# These bound the work that a request can cause.
MOST_SLOTS = 64
BASELINE_RUNS = 500
HEALTH_RUNS = 30

_STANDING = runs.c.retracted_at.is_(None)
_NEWEST_FIRST = runs.c.started_at.desc(), runs.c.id.desc()
_later = runs.alias()
_JUDGED_AGAIN = exists().where(
    _later.c.started_at > runs.c.started_at,
    _later.c.verification.is_not(None),  # For the index.
    _later.c.verification != runs.c.verification,
    _later.c.slot_verdict != "untested",
    _later.c.retracted_at.is_(None),
)
_SAME_DEVICE, _SAME_MACHINE = _later.c.device == runs.c.device, _later.c.machine == runs.c.machine
# A card that fails under the whole node's load may pass alone, so only a test as wide lifts a failure.
_UNFIT_DEVICE = and_(
    runs.c.unfit.is_not(None),
    runs.c.slot_verdict == "fail",
    ~_JUDGED_AGAIN.where(_SAME_DEVICE, ~_later.c.partial | runs.c.partial),
)
_UNFIT_MACHINE = and_(
    runs.c.unfit.is_not(None),
    ~_JUDGED_AGAIN.where(_SAME_MACHINE, ~_later.c.partial | (runs.c.partial & _SAME_DEVICE)),
)
_UNFIT_DEVICES = select(runs.c.device).where(_UNFIT_DEVICE, _STANDING)
_UNFIT_MACHINES = select(runs.c.machine).where(_UNFIT_MACHINE, _STANDING)
_VERIFIED_HERE = (runs.c.machine == bindparam("machine"), runs.c.verification.is_not(None), _STANDING)
_LATEST = select(runs.c.verification).where(*_VERIFIED_HERE).order_by(*_NEWEST_FIRST).limit(1).correlate(None)
_IN_FORCE = func.coalesce(_LATEST.where(_UNFIT_MACHINE).scalar_subquery(), _LATEST.scalar_subquery())
_SLOTS = (
    select(runs.c.device, runs.c.started_at, documents.c.body)
    .join_from(runs, documents)
    .where(*_VERIFIED_HERE, runs.c.verification == _IN_FORCE)
    .order_by(runs.c.pci_address, runs.c.seq)
    .limit(MOST_SLOTS)
)
_HEALTH = (
    select(*runs.c["seq", "id", "started_at", "symptoms"])
    .where(runs.c.device == bindparam("device"), runs.c.symptoms.is_not(None), _STANDING)
    .order_by(*_NEWEST_FIRST)
    .limit(HEALTH_RUNS)
)


class StoredSlot(NamedTuple):
    device: int
    started_at: datetime
    body: bytes


@dataclass(frozen=True)
class HealthCheck:
    run: RunRef
    symptoms: Sequence[Symptom]


def columns(run: report.Run) -> dict[str, Any]:
    """Of `runs`."""
    test = run.verification
    rates = []
    if test and not test.partial and test.minutes >= SETTLED_MINUTES and sets_a_baseline(test.faults):
        rates = pooled([test.loads])
    return {
        "verification": test and test.id,
        "slot_verdict": test and test.verdict,
        "partial": test and test.partial,
        "unfit": True if test and (test.verdict == "fail" or test.node_faults) else None,
        "load_rates": [rate.model_dump() for rate in rates] or None,
        "symptoms": run.health and list(symptoms(run.health, run.device)),
    }


def latest_slots(store: Store, machine_id: str) -> list[StoredSlot]:
    """The runs of the machine's latest verification, or of an earlier one whose failure still stands."""
    with store.database.read() as db:
        return [StoredSlot(*row) for row in db.execute(_SLOTS, {"machine": machine_id})]


def unfit_devices(store: Store) -> set[int]:
    """Those with a failed verification that no later one has lifted."""
    with store.database.read() as db:
        return set(db.scalars(_UNFIT_DEVICES))


def unfit_machines(store: Store) -> set[str]:
    """Likewise. A machine may fail with no device to blame, as for a missing card."""
    with store.database.read() as db:
        return set(db.scalars(_UNFIT_MACHINES))


def load_rates(store: Store, devices: Collection[int]) -> list[list[report.LoadRate]]:
    """For each of the devices that has any, the medians of its recent sound verifications."""
    query = select(runs.c.device, runs.c.load_rates).where(
        among(runs.c.device, devices), runs.c.load_rates.is_not(None), _STANDING
    )
    by_device = defaultdict(list)
    with store.database.read() as db:
        for row in db.execute(query.order_by(*_NEWEST_FIRST).limit(BASELINE_RUNS)):
            by_device[row.device].append([report.LoadRate(**rate) for rate in row.load_rates])
    return [pooled(own) for own in by_device.values()]


def health_checks(db: Connection, device: int) -> list[HealthCheck]:
    """The device's latest runs that have health readings, oldest first."""
    return [
        HealthCheck(RunRef(row.seq, row.id, row.started_at), [Symptom(*each) for each in row.symptoms])
        for row in reversed(db.execute(_HEALTH, {"device": device}).all())
    ]
