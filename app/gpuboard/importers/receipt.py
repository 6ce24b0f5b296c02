"""The answer to an import of timings. It accounts for every row of the file that is not blank."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from gpuagent.definitions import Precision
from gpuboard import catalog
from gpuboard.importers.grouping import DraftRun
from gpuboard.importers.planning import PlannedResult
from gpuboard.importers.timings import SkippedRow


@dataclass(frozen=True)
class ImportedResult:
    sheet: str | None
    line: int
    lines: list[int]
    run: UUID | None
    card: str
    machine: str | None
    date: datetime | None
    workload: str
    precision: Precision
    size: int
    implementation: str
    samples: int
    seconds: float | None
    rate: float | None
    unit: str | None
    impossible: bool
    new: bool
    replaces_seconds: float | None
    other_dates: int


@dataclass(frozen=True)
class ImportReceipt:
    dry_run: bool
    added: int
    already_stored: int
    runs: list[UUID]
    retracted_runs: list[UUID]
    unknown_cards: list[str]
    ignored_columns: list[str]
    skipped: list[SkippedRow]
    items: list[ImportedResult]


def receipt_item(run: DraftRun, planned: PlannedResult, run_id: UUID | None) -> ImportedResult:
    result, positions = planned.draft.result, planned.draft.positions
    return ImportedResult(
        sheet=positions[0].sheet,
        line=positions[0].line,
        lines=[position.line for position in positions],
        run=run_id,
        card=run.card.slug,
        machine=run.machine_name,
        date=run.date,
        workload=result.workload,
        precision=result.precision,
        size=result.size,
        implementation=result.implementation,
        samples=len(positions),
        seconds=result.median_seconds,
        rate=result.rate,
        unit=result.unit,
        impossible=catalog.is_impossible(run.device, result, run.card),
        new=planned.new,
        replaces_seconds=planned.corrects.seconds if planned.corrects else None,
        other_dates=planned.other_dates,
    )
