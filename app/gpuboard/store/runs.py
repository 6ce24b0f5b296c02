"""Reading runs, newest arrival first. Arrivals go on the front, so a cursor never skips or repeats."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Row, Text, bindparam, cast, select, tuple_

from gpuboard.figures import Verdict
from gpuboard.lab import Lab, Origin, RunRecord, RunSummary, RunVerification
from gpuboard.store import Store
from gpuboard.store.database import among
from gpuboard.store.filing import parse_stored
from gpuboard.store.reference import ReferenceRun, reference_runs
from gpuboard.store.tables import devices, documents, results, runs, tokens

_SUMMARIES = (
    select(
        *runs.c["seq", "id", "device", "machine", "started_at", "received_at", "retracted_at"],
        *runs.c["imported", "driver", "statuses", "pci_address", "labels", "software"],
        *runs.c["slot_verdict", "partial", "unfit"],
        devices.c.id.label("device_id"),
        devices.c.identity,
        tokens.c.name.label("token"),
    )
    .join_from(runs, devices)
    .outerjoin(tokens)
)
_ONE = _SUMMARIES.add_columns(documents.c.body).join(documents).where(runs.c.id == bindparam("id"))
_LABELS_AS_TEXT = cast(runs.c.labels, Text)
_VERDICTS = select(results.c.verdict).where(results.c.run == bindparam("run")).order_by(results.c.position)


@dataclass(frozen=True)
class Page[Item]:
    items: Sequence[Item]
    next: str | None


@dataclass(frozen=True)
class RunFilter:
    """None leaves a field open. Reference runs are listed only when `origin` asks for them."""

    machines: Collection[str] | None = None
    devices: Collection[int] | None = None
    since: datetime | None = None
    until: datetime | None = None
    origin: Origin | None = None
    retracted: bool | None = None
    drivers: Collection[str] | None = None
    label_sets: Collection[str] | None = None  # Keys of `stored_label_sets`.

    def conditions(self) -> list[ColumnElement[bool]]:
        conditions: list[ColumnElement[bool]] = []
        if self.machines is not None:
            conditions.append(runs.c.machine.in_(self.machines))
        if self.devices is not None:
            conditions.append(among(runs.c.device, self.devices))
        if self.since:
            conditions.append(runs.c.started_at >= self.since)
        if self.until:
            conditions.append(runs.c.started_at < self.until)
        if self.origin:
            conditions.append(runs.c.imported == (self.origin == "imported"))
        if self.retracted is not None:
            conditions.append(runs.c.retracted_at.is_not(None) == self.retracted)
        if self.drivers is not None:
            conditions.append(runs.c.driver.in_(self.drivers))
        if self.label_sets is not None:
            conditions.append(among(_LABELS_AS_TEXT, self.label_sets))
        return conditions

    def shipped(self, before: int | None) -> list[tuple[int, ReferenceRun]]:
        """The reference runs that pass, numbered as if they had arrived."""
        return [
            (seq, shipped)
            for seq, shipped in reversed(list(enumerate(reference_runs().values(), 1)))
            if (before is None or seq < before)
            and self.machines is None
            and not self.retracted
            and (self.drivers is None or shipped.summary.driver in self.drivers)
            and (self.label_sets is None or json.dumps(shipped.summary.labels) in self.label_sets)
            and (self.devices is None or shipped.summary.device in self.devices)
            and (self.since is None or shipped.summary.started_at >= self.since)
            and (self.until is None or shipped.summary.started_at < self.until)
        ]


def stored_drivers(store: Store) -> set[str]:
    with store.database.read() as db:
        drivers = set(db.scalars(select(runs.c.driver).distinct()))
    drivers.update(shipped.summary.driver for shipped in reference_runs().values())
    return set(filter(None, drivers))


def stored_label_sets(store: Store) -> dict[str, dict[str, str]]:
    """Each set of labels that a run has, by its JSON. A lab has few, so they are matched in Python."""
    with store.database.read() as db:
        texts = set(db.scalars(select(_LABELS_AS_TEXT).distinct()))
    texts.update(json.dumps(shipped.summary.labels) for shipped in reference_runs().values())
    return {text: json.loads(text) for text in texts}


def reported_names(store: Store) -> Sequence[Row[str, str]]:
    """Each machine's id with each name that its runs have given it."""
    with store.database.read() as db:
        return db.execute(select(runs.c.machine, runs.c.machine_name).distinct()).all()


def with_ids(run_ids: Collection[UUID]) -> ColumnElement[bool]:
    return among(runs.c.id, run_ids)


def find_run(store: Store, lab: Lab, run_id: UUID) -> RunRecord | None:
    if shipped := reference_runs().get(run_id):
        judged = tuple(result.verdict for result in shipped.results)
        return RunRecord(shipped.summary, shipped.run, judged, shipped.run.device.id)
    with store.database.read() as db:
        row = db.execute(_ONE, {"id": run_id}).first()
        if row is None:
            return None
        verdicts: Sequence[Verdict] = db.scalars(_VERDICTS, {"run": row.seq}).all()
    if row.retracted_at:
        verdicts = ["retracted" for _ in verdicts]
    return RunRecord(_summary(row, lab), parse_stored(row.body), tuple(verdicts), row.device_id)


def list_runs(
    store: Store, lab: Lab, which: RunFilter, cursor: str | None = None, limit: int = 50
) -> Page[RunSummary]:
    before = int(cursor) if cursor else None
    if which.origin == "reference":
        found = [(seq, shipped.summary) for seq, shipped in which.shipped(before)]
    else:
        found = newest_runs(store, lab, which.conditions(), before, limit + 1)
    shown = dict(found[:limit])
    return Page(list(shown.values()), str(min(shown)) if len(found) > limit else None)


def runs_by_date(store: Store, lab: Lab, machine_id: str, cursor: str | None, limit: int) -> Page[RunSummary]:
    """One machine's, the last to start first. An outbox may deliver them in any order."""
    order = runs.c.started_at.desc(), runs.c.seq.desc()
    chosen = select(runs.c.seq).where(runs.c.machine == machine_id).order_by(*order).limit(limit + 1)
    if cursor:
        last = select(runs.c.started_at, runs.c.seq).where(runs.c.seq == int(cursor)).correlate(None)
        chosen = chosen.where(tuple_(runs.c.started_at, runs.c.seq) < last.scalar_subquery())
    with store.database.read() as db:
        rows = db.execute(_SUMMARIES.where(runs.c.seq.in_(chosen.correlate(None))).order_by(*order)).all()
    following = str(rows[limit - 1].seq) if len(rows) > limit else None
    return Page([_summary(row, lab) for row in rows[:limit]], following)


def newest_runs(
    store: Store, lab: Lab, conditions: list[ColumnElement[bool]], before: int | None, limit: int
) -> list[tuple[int, RunSummary]]:
    # Choosing the numbers first lets the database sort an index and fetch only the rows that it returns.
    chosen = select(runs.c.seq).where(*conditions).order_by(runs.c.seq.desc()).limit(limit)
    if before is not None:
        chosen = chosen.where(runs.c.seq < before)
    with store.database.read() as db:
        rows = db.execute(
            _SUMMARIES.where(runs.c.seq.in_(chosen.correlate(None))).order_by(runs.c.seq.desc())
        )
        return [(row.seq, _summary(row, lab)) for row in rows.all()]


def _summary(row: Row[*tuple[Any, ...]], lab: Lab) -> RunSummary:
    device, machine = lab.devices.get(row.device), lab.machines.get(row.machine)
    return RunSummary(
        id=row.id,
        origin="imported" if row.imported else "measured",
        started_at=row.started_at,
        received_at=row.received_at,
        machine_id=row.machine,
        machine=machine.name if machine else row.machine,
        device=row.device,
        card=device.card.slug if device else lab.withdrawn.get(row.device, row.identity),
        driver=row.driver,
        statuses=row.statuses,
        token=row.token,
        retracted=row.retracted_at is not None,
        device_id=row.device_id,
        pci_address=row.pci_address,
        labels=row.labels,
        software=row.software,
        verification=row.slot_verdict
        and RunVerification(row.slot_verdict, row.partial, bool(row.unfit) and row.slot_verdict != "fail"),
    )
