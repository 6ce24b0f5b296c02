"""Which of a file's results are new, which are stored already, and which correct a stored one."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from gpuboard.errors import Problem
from gpuboard.importers.grouping import DraftResult, DraftRun, ImportedCase
from gpuboard.store.imports import StoredTiming

_RUNS_NAMED = 5
# A spreadsheet keeps 15 digits, so saving a file again may change the last ones.
_SAME_TIME = 1e-12


@dataclass(frozen=True)
class PlannedResult:
    draft: DraftResult
    stored_in: UUID | None = None
    corrects: StoredTiming | None = None
    other_dates: int = 0

    @property
    def new(self) -> bool:
        return self.stored_in is None


@dataclass(frozen=True)
class PlannedRun:
    draft: DraftRun
    results: list[PlannedResult]


def plan(drafts: list[DraftRun], stored: list[StoredTiming]) -> list[PlannedRun]:
    histories: dict[tuple[str, ImportedCase], _CaseHistory] = defaultdict(_CaseHistory)
    for timing in stored:
        histories[timing.device_id, ImportedCase.of(timing)].add(timing)
    results: dict[int, list[PlannedResult]] = {}
    # Rows without a date come last, so that they are not taken to correct what a dated row stands for.
    for index in sorted(range(len(drafts)), key=lambda index: drafts[index].date is None):
        run = drafts[index]
        results[index] = [
            histories[run.device.id, ImportedCase.of(draft.result)].compare(draft, run.date)
            for draft in run.results
        ]
    return [PlannedRun(run, results[index]) for index, run in enumerate(drafts)]


def refuse_corrections(planned: list[PlannedRun]) -> None:
    """The stored time is not told, since the sender's token may not read."""
    corrections = [(each.draft, each.corrects) for run in planned for each in run.results if each.corrects]
    if not corrections:
        return
    draft, old = corrections[0]
    run_ids = list(dict.fromkeys(str(stored.run) for _, stored in corrections))
    more = f", and {len(corrections) - 1:,} more results differ" if len(corrections) > 1 else ""
    raise Problem(
        409,
        f"{draft.positions[0]} gives {draft.result.median_seconds} s for a case that run {old.run} holds "
        f"with another time{more}. Nothing was stored. If the file is a correction, import it with "
        "--replace (?replace=true in the API). If it holds new measurements, give them their own date.",
        field="seconds",
        suggestions=run_ids[:_RUNS_NAMED],
    )


class _CaseHistory:
    """The stored results of one case on one device."""

    def __init__(self) -> None:
        self._by_date: dict[datetime, list[StoredTiming]] = {}
        self._dates_in_file: set[datetime] = set()

    def add(self, timing: StoredTiming) -> None:
        self._by_date.setdefault(timing.started_at, []).append(timing)

    def compare(self, draft: DraftResult, date: datetime | None) -> PlannedResult:
        if date:
            self._dates_in_file.add(date)
        dates = [date] if date else [day for day in self._by_date if day not in self._dates_in_file]
        rivals = [timing for day in dates for timing in self._by_date.get(day, ())]
        other_dates = len(self._by_date) - bool(rivals)
        for rival in rivals:
            if math.isclose(rival.seconds, draft.result.median_seconds or 0, rel_tol=_SAME_TIME):
                return PlannedResult(draft, stored_in=rival.run, other_dates=other_dates)
        return PlannedResult(draft, corrects=rivals[-1] if rivals else None, other_dates=other_dates)
