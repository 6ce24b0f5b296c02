"""The answer to an import of timings. It accounts for every row of the file that is not blank."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from gpuagent.definitions import Precision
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
    card_name: str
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
    chosen_versions: list[str]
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
        card_name=run.card.name,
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
        new=planned.new,
        replaces_seconds=planned.corrects.seconds if planned.corrects else None,
        other_dates=planned.other_dates,
    )


def receipt_notes(receipt: ImportReceipt) -> list[str]:
    """What a person should know beside the results, as sentences."""
    lists = {
        "Cards that are new to the catalogue and the lab": receipt.unknown_cards,
        "Imported before under another date, and the figure is the median of the dates": [
            _place(item.sheet, item.line) for item in receipt.items if item.new and item.other_dates
        ],
        "Runs that a corrected copy replaces": list(map(str, receipt.retracted_runs)),
    }
    return (
        receipt.chosen_versions + unread_notes(receipt.skipped, receipt.ignored_columns) + _sentences(lists)
    )


def unread_notes(skipped: list[SkippedRow], ignored_columns: list[str]) -> list[str]:
    lists: dict[str, list[str]] = defaultdict(list)
    for row in skipped:
        lists[f"Not read ({row.reason})"].append(_place(row.sheet, row.line))
    lists["Columns or tests that were not read"] = list(map(repr, dict.fromkeys(ignored_columns)))
    return _sentences(lists)


def _sentences(lists: dict[str, list[str]]) -> list[str]:
    return [f"{heading}: {', '.join(entries)}." for heading, entries in lists.items() if entries]


def _place(sheet: str | None, line: int | None) -> str:
    if sheet is None:
        return f"line {line}"
    return repr(sheet) if line is None else f"row {line} of {sheet!r}"
