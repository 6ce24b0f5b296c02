"""Reading results as flat rows, a batch of runs at a time, so that an export holds little memory."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, case, exists, select, text

from gpuagent import report
from gpuagent.definitions import BackendName, Precision
from gpuboard.lab import Lab, Origin, RunSummary, Verdict
from gpuboard.store import Store
from gpuboard.store.database import among
from gpuboard.store.rebuild import ENTRY_COLUMNS
from gpuboard.store.result_rows import Entry
from gpuboard.store.runs import FEW_DEVICES, RunFilter, newest_runs
from gpuboard.store.tables import NOT_CHECKED, NOT_CLEAN, cases, results, runs

Place = tuple[int, int]  # A run's number, and a position within the run.
Choices = Mapping[str, Collection[str | int | bool]]  # For a field of Entry, the values that pass.
_FIRST_BATCH, _LARGEST_BATCH = 2, 128
_OF_RUN = results.c.run == runs.c.seq
_VERDICT = case((runs.c.retracted_at.is_(None), results.c.verdict), else_="retracted")


@dataclass(slots=True)
class ResultRow:
    run: UUID
    started_at: datetime
    machine: str
    machine_id: str
    device: int
    card: str
    driver: str | None
    origin: Origin
    workload: str
    version: int
    precision: Precision
    size: int
    backend: BackendName
    implementation: str
    status: report.Status
    verdict: Verdict
    reason: str | None
    flags: str
    unit: str | None
    rate: float | None
    seconds: float | None
    end_to_end_rate: float | None
    watts: float | None
    sustained_rate: float | None
    sustained_watts: float | None


def iterate_results(
    store: Store, lab: Lab, which: RunFilter, choices: Choices, start: Place | None = None
) -> Iterator[tuple[Place, ResultRow]]:
    before = start[0] + 1 if start else None
    source = _shipped(which, choices, before)
    if which.origin != "reference":
        source = _stored(store, lab, which, choices, before)
    for seq, summary, entries in source:
        for entry in entries:
            if not start or seq < start[0] or entry.position >= start[1]:
                yield (seq, entry.position), _row(summary, entry)


def stored_values(store: Store, name: str) -> set[str]:
    """Every workload, or every implementation, that a stored result has. Retracted runs count."""
    with store.database.read() as db:
        return set(db.scalars(select(cases.c[name]).distinct()))


def _stored(
    store: Store, lab: Lab, which: RunFilter, choices: Choices, before: int | None
) -> Iterator[tuple[int, RunSummary, list[Entry]]]:
    which = _narrowed(store, which, choices)
    passing = _passing(which, choices)
    conditions = replace(which, origin=None).conditions() + _shortcuts(which, choices)
    if passing:
        conditions.append(exists().where(_OF_RUN, *passing))
    size = _FIRST_BATCH
    while batch := dict(newest_runs(store, lab, conditions, before, size)):
        entries = defaultdict(list)
        with store.database.read() as db:
            query = select(results.c.run, *ENTRY_COLUMNS).where(_OF_RUN, runs.c.seq.in_(batch), *passing)
            for row in db.execute(query.order_by(results.c.position)).all():
                entries[row[0]].append(Entry._make(row[1:]))
        yield from ((seq, summary, entries[seq]) for seq, summary in batch.items())
        if len(batch) < size:
            return
        # As many runs as should give a few thousand rows, going by this batch.
        found = max(1, sum(map(len, entries.values())))
        before, size = min(batch), max(1, min(_LARGEST_BATCH, size * 2000 // found))


def _narrowed(store: Store, which: RunFilter, choices: Choices) -> RunFilter:
    """Where few devices have tried the chosen cases, or none has, only their runs are searched."""
    fitting: list[ColumnElement[bool]] = [
        cases.c[name].in_(values) for name, values in choices.items() if name in cases.c
    ]
    if not fitting:
        return which
    if which.devices is not None:
        fitting.append(among(cases.c.device, which.devices))
    query = select(cases.c.device).where(*fitting).distinct().order_by(cases.c.device).limit(FEW_DEVICES + 1)
    with store.database.read() as db:
        devices = db.scalars(query).all()
    return replace(which, devices=devices) if len(devices) <= FEW_DEVICES else which


def _passing(which: RunFilter, choices: Choices) -> list[ColumnElement[bool]]:
    columns: dict[str, ColumnElement[Any]] = {**results.c, "verdict": _VERDICT}
    passing: list[ColumnElement[bool]] = [columns[name].in_(values) for name, values in choices.items()]
    if which.origin:  # One run may hold both checked and unchecked results.
        passing.append(results.c.checked == (which.origin == "measured"))
    return passing


def _shortcuts(which: RunFilter, choices: Choices) -> list[ColumnElement[bool]]:
    """The runs that hold a rare kind of result can be found without a search of all results."""
    holding = []
    if which.origin == "imported":
        holding.append(select(results.c.run).where(text(NOT_CHECKED)))
    if {"clean", "retracted"}.isdisjoint(verdicts := choices.get("verdict", ["clean"])):
        holding.append(select(results.c.run).where(text(NOT_CLEAN), results.c.verdict.in_(verdicts)))
    elif set(verdicts) == {"retracted"}:
        holding.append(select(runs.c.seq).where(runs.c.retracted_at.is_not(None)).correlate(None))
    return [runs.c.seq.in_(query) for query in holding]


def _shipped(
    which: RunFilter, choices: Choices, before: int | None
) -> Iterator[tuple[int, RunSummary, list[Entry]]]:
    for seq, shipped in which.shipped(before):
        passing = [e for e in shipped.entries if all(getattr(e, name) in choices[name] for name in choices)]
        yield seq, shipped.summary, passing


def _row(run: RunSummary, entry: Entry) -> ResultRow:
    return ResultRow(
        run.id,
        run.started_at,
        run.machine,
        run.machine_id,
        run.device,
        run.card,
        run.driver,
        run.origin if entry.checked else "imported",
        entry.workload,
        entry.version,
        entry.precision,
        entry.size,
        entry.backend,
        entry.implementation,
        entry.status,
        "retracted" if run.retracted else entry.verdict,
        *entry[10:],
    )
