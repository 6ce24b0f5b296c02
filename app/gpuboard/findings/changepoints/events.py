"""The steps in one device's history: its shifts, grouped by event, with what changed then."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

import numpy as np

from gpuboard.figures import columns
from gpuboard.figures.columns import Floats
from gpuboard.findings import causes
from gpuboard.findings.case_groups import CaseGroup, Effect, explain, prominence
from gpuboard.findings.causes import Upgrade
from gpuboard.findings.changepoints.search import LEAST_AGREEMENT, SMALLEST_STEP, Shift, find_shifts
from gpuboard.findings.rate_history import RateHistory
from gpuboard.store.run_features import RunRef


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


def find_steps(rates: RateHistory) -> list[Step]:
    rates = rates.repeated()
    steps = (_step(rates, event) for event in _by_event(rates, find_shifts(rates)))
    return sorted(steps, key=lambda step: step.row)


def _upgrades(rates: RateHistory, shift: Shift) -> tuple[Upgrade, ...]:
    """What changed at the step. The run on its slow side may be a one-off, and so misplace it by one."""

    def versions(row: int) -> Mapping[str, str]:
        return rates.runs[row].versions

    first, second = shift.after.rows[:2]
    last = shift.after.last_before
    nearby = (first, second) if shift.size < 0 else (max(last - 1, 0), last)
    # With two upgrades in a row, the step belongs to the one at which most of it happened.
    halfway = (shift.before.mean + shift.after.mean) / 2
    later = [row for row in range(last + 1, len(shift.values)) if not np.isnan(shift.values[row])]
    crossings = (
        pair for pair in pairwise([last, *later]) if (shift.values[pair[1]] - halfway) * shift.size > 0
    )
    left, arrived = next(crossings, (last, first))
    places = [(left, arrived), (last, first), nearby]
    # A run that was already slow may be the start of a fall, whichever side the search has put it on.
    if shift.size < 0 and last and shift.values[last] < shift.before.mean - SMALLEST_STEP:
        places.append((last - 1, first))
    return next(filter(None, (causes.upgrades(versions(old), versions(new)) for old, new in places)), ())


def _by_event(rates: RateHistory, shifts: Sequence[Shift]) -> list[list[Shift]]:
    """One event shifts many overlapping groups. Each group begins with its most prominent shift."""
    events: list[list[Shift]] = []
    for shift in sorted(shifts, key=lambda shift: -prominence(shift.group, shift.size)):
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
    is_adjacent = other.after.last_before <= row and lead.after.last_before <= other.after.rows[0]
    if is_adjacent or lead.group.columns.isdisjoint(other.group.columns):
        return is_adjacent
    # Noise can put the same step further off, but not at the far end of the other's two levels.
    return other.before.rows[0] + 1 < row < other.after.rows[-1]


def _compares_like_with_like(rates: RateHistory, shift: Shift) -> bool:
    """Whether the cases measured on both sides moved too: a mean also moves when the choice of cases does."""
    table = rates.table[:, sorted(shift.group.columns)]
    moves = columns.quantile(table[shift.after.steady]) - columns.quantile(table[shift.before.steady])
    shared = moves[~np.isnan(moves)]
    return bool(len(shared)) and float(shared.mean()) / shift.size > LEAST_AGREEMENT


def _step(rates: RateHistory, event: Sequence[Shift]) -> Step:
    lead = event[0]
    sizes: dict[CaseGroup, float] = {}
    for shift in event:
        sizes.setdefault(shift.group, shift.size)
    effect = explain(rates.series, sizes)
    before, after = (
        causes.typical([rates.runs[row].conditions for row in segment.steady])
        for segment in (lead.before, lead.after)
    )
    rows = np.flatnonzero(~np.isnan(lead.values))
    return Step(
        row=lead.after.rows[0],
        effect=effect,
        before=rates.runs[lead.after.last_before].ref,
        after=rates.runs[lead.after.rows[0]].ref,
        upgrades=_upgrades(rates, lead),
        cause=causes.from_telemetry(after, before, effect) if lead.size < 0 else None,
        times=[rates.runs[row].ref.at for row in rows.tolist()],
        curve=lead.values[rows] - lead.before.mean,
    )
