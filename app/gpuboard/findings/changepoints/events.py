"""The steps in one device's history: its shifts, grouped by event, with what changed then."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gpuboard.figures import columns
from gpuboard.figures.columns import Floats
from gpuboard.findings import causes
from gpuboard.findings.case_groups import Effect, explain, prominence
from gpuboard.findings.causes import Upgrade
from gpuboard.findings.changepoints.search import Shift, find_shifts
from gpuboard.findings.observations import RunRef
from gpuboard.findings.rate_history import Rates


@dataclass(frozen=True)
class Step:
    row: int  # Of the first run at the new level.
    effect: Effect
    before: RunRef
    after: RunRef
    upgrades: tuple[Upgrade, ...]
    cause: str | None
    times: Sequence[datetime]
    curve: Floats  # Log ratios to the level before.


def find_steps(rates: Rates) -> list[Step]:
    steps = (_step(rates, event) for event in _by_event(rates, find_shifts(rates)))
    return sorted(steps, key=lambda step: step.row)


def _upgrades(rates: Rates, shift: Shift) -> tuple[Upgrade, ...]:
    """What changed at the step. The run on its slow side may be a one-off, and so misplace it by one."""

    def versions(row: int) -> Mapping[str, str]:
        return rates.runs[row].versions

    first, second = shift.after.rows[:2]
    last = shift.last_before
    nearby = (first, second) if shift.size < 0 else (max(last - 1, 0), last)
    return causes.upgrades(versions(last), versions(first)) or causes.upgrades(*map(versions, nearby))


def _by_event(rates: Rates, shifts: Sequence[Shift]) -> list[list[Shift]]:
    """One event shifts many overlapping scopes. Each group begins with its most prominent shift."""
    events: list[list[Shift]] = []
    for shift in sorted(shifts, key=lambda shift: -prominence(shift.scope, shift.size)):
        event = next((event for event in events if _same_event(event[0], shift)), None)
        if event:
            event.append(shift)
        elif _compares_like_with_like(rates, shift):
            events.append([shift])
    return events


def _same_event(lead: Shift, other: Shift) -> bool:
    if (lead.size > 0) != (other.size > 0):
        return False
    row = lead.after.rows[0]
    distance = max(other.last_before - row + 1, lead.last_before - other.after.rows[0] + 1, 0)
    if distance <= 1 or lead.scope.columns.isdisjoint(other.scope.columns):
        return distance <= 1
    # Noise can put the same step further off, but not at the far end of the other's two levels.
    return other.before.rows[0] + 1 < row < other.after.rows[-1]


def _compares_like_with_like(rates: Rates, shift: Shift) -> bool:
    """Whether the cases measured on both sides moved too: a mean also moves when the choice of cases does."""
    table = rates.table[:, sorted(shift.scope.columns)]
    moves = columns.quantile(table[shift.after.steady]) - columns.quantile(table[shift.before.steady])
    shared = moves[~np.isnan(moves)]
    return bool(len(shared)) and float(shared.mean()) / shift.size > 0.5


def _step(rates: Rates, event: Sequence[Shift]) -> Step:
    lead = event[0]
    effect = explain(rates.series, [(shift.scope, shift.size) for shift in event])
    before, after = (
        causes.typical([rates.runs[row].conditions for row in stretch.steady])
        for stretch in (lead.before, lead.after)
    )
    rows = np.flatnonzero(~np.isnan(lead.values))
    return Step(
        row=lead.after.rows[0],
        effect=effect,
        before=rates.runs[lead.last_before].run,
        after=rates.runs[lead.after.rows[0]].run,
        upgrades=_upgrades(rates, lead),
        cause=causes.from_telemetry(after, before, effect) if lead.size < 0 else None,
        times=[rates.runs[row].run.at for row in rows.tolist()],
        curve=lead.values[rows] - lead.before.mean,
    )
