"""Reading results as flat rows, a batch of runs at a time, so that an export holds little memory."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from msgspec.structs import asdict
from sqlalchemy import ColumnElement, case, exists, select

from gpuagent import report
from gpuagent.definitions import BackendName, Precision
from gpuboard.lab import Lab, Origin, RunSummary, Verdict
from gpuboard.store import Store, windows
from gpuboard.store.result_rows import StoredResult, read_results
from gpuboard.store.runs import RunFilter, newest_runs
from gpuboard.store.tables import UNUSUAL_RESULT, results, runs

ResultFilter = Mapping[str, Collection[str | int]]  # For a field of StoredResult, the values that pass.
_RUNS_AT_ONCE = 16
_VERDICT = case((runs.c.retracted_at.is_(None), results.c.verdict), else_="retracted")


class ResultCursor(NamedTuple):
    run: int  # Its number.
    position: int


@dataclass(slots=True)
class ResultRow:
    """The API's fields, in the order of the CSV's columns."""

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
    temperature_c: float | None
    clock_mhz: float | None
    device_id: str
    pci_address: str | None
    labels: Mapping[str, str]
    software: Mapping[str, str]


def iterate_results(
    store: Store, lab: Lab, which: RunFilter, wanted: ResultFilter, start: ResultCursor | None = None
) -> Iterator[tuple[ResultCursor, ResultRow]]:
    before = start.run + 1 if start else None
    source = _shipped(which, wanted, before)
    if which.origin != "reference":
        source = _stored(store, lab, which, wanted, before)
    for seq, summary, passing in source:
        for result in passing:
            if not start or seq < start.run or result.position >= start.position:
                yield ResultCursor(seq, result.position), _row(summary, result)


def stored_values(store: Store, name: str) -> set[str]:
    """Every value that this field of the key has in a stored result. Retracted runs count."""
    with store.database.read() as db:
        return {getattr(series, name) for series in windows.ever_tried(db)}


def _stored(
    store: Store, lab: Lab, which: RunFilter, wanted: ResultFilter, before: int | None
) -> Iterator[tuple[int, RunSummary, list[StoredResult]]]:
    columns: dict[str, ColumnElement[Any]] = {**results.c, "verdict": _VERDICT}
    passing: list[ColumnElement[bool]] = [columns[name].in_(values) for name, values in wanted.items()]
    if which.origin:  # One run may hold both checked and unchecked results.
        passing.append(results.c.checked == (which.origin == "measured"))
    # With `SELECT *`, SQLite would read the table in place of an index.
    has_one = exists(select(results.c.run)).where(results.c.run == runs.c.seq, *passing)
    conditions = replace(which, origin=None).conditions()
    if _may_be_ordinary(lab, which, wanted):
        conditions.append(has_one)
    else:  # Without the index of unusual results, a search that finds nothing would read them all.
        conditions.append(has_one.where(UNUSUAL_RESULT) | (runs.c.retracted_at.is_not(None) & has_one))
    while batch := dict(newest_runs(store, lab, conditions, before, _RUNS_AT_ONCE)):
        with store.database.read() as db:
            found = dict(read_results(db, runs.c.seq.in_(batch), *passing))
        yield from ((seq, summary, found.get(seq, [])) for seq, summary in batch.items())
        if len(batch) < _RUNS_AT_ONCE:
            return
        before = min(batch)


def _may_be_ordinary(lab: Lab, which: RunFilter, wanted: ResultFilter) -> bool:
    """Whether a clean, checked result of a run that stands could pass. The lab knows the series of those."""
    if which.origin == "imported" or "clean" not in wanted.get("verdict", ["clean"]):
        return False
    of_series = [(name, values) for name, values in wanted.items() if name != "verdict"]
    return any(all(getattr(series, name) in values for name, values in of_series) for series in lab.series)


def _shipped(
    which: RunFilter, wanted: ResultFilter, before: int | None
) -> Iterator[tuple[int, RunSummary, list[StoredResult]]]:
    def passes(result: StoredResult) -> bool:
        return all(getattr(result, name) in values for name, values in wanted.items())

    for seq, shipped in which.shipped(before):
        yield seq, shipped.summary, list(filter(passes, shipped.results))


def _row(run: RunSummary, result: StoredResult) -> ResultRow:
    fields = asdict(result)
    del fields["checked"], fields["position"]
    if run.retracted:
        fields["verdict"] = "retracted"
    return ResultRow(
        run=run.id,
        started_at=run.started_at,
        machine=run.machine,
        machine_id=run.machine_id,
        device=run.device,
        card=run.card,
        driver=run.driver,
        device_id=run.device_id,
        pci_address=run.pci_address,
        labels=run.labels,
        software=run.software,
        origin=run.origin if result.checked else "imported",
        **fields,
    )
