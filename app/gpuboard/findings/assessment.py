"""All that the detectors need of one device, worked out once each time its history changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from gpuboard import catalog
from gpuboard.figures import Series
from gpuboard.figures.columns import Floats
from gpuboard.findings import causes
from gpuboard.findings.changepoints.events import Step, find_steps
from gpuboard.findings.outages import Outage, outage_of
from gpuboard.findings.rate_history import (
    CLEARLY_FASTER,
    PERSISTENT_RUNS,
    RateHistory,
    RateLevels,
    rate_history,
)
from gpuboard.findings.schedules import Schedule, schedules_of
from gpuboard.lab import DeviceRecord
from gpuboard.store.findings import DeviceHistory
from gpuboard.store.run_features import DRIVER, Conditions, RunRef, UnmeasuredCase
from gpuboard.store.verifications import HealthCheck


@dataclass(frozen=True)
class WrongAnswers:
    run_count: int
    since: datetime
    runs: Sequence[RunRef]  # Those that arrived last.
    latest: RunRef
    latest_cases: Sequence[UnmeasuredCase]
    cases_by_time: Mapping[datetime, int]


@dataclass(frozen=True, eq=False)
class Speed:
    now: RateLevels
    before_steps: RateLevels
    after_last_gain: RateLevels  # Until the step after it. Without one, this is `now`.
    steps: Sequence[Step]
    since: datetime
    latest: RunRef
    conditions: Conditions
    driver: str | None
    faster_until: Mapping[Series, datetime]  # When each case last kept up a clearly higher rate, if it did.


@dataclass(frozen=True, eq=False)
class Assessment:
    device: DeviceRecord
    last_runs: Mapping[str, RunRef]  # By machine.
    schedules: Mapping[str, Schedule]  # For each machine in which it has kept one.
    speed: Speed | None
    outage: Outage | None
    wrong: WrongAnswers | None
    health: Sequence[HealthCheck]  # Empty unless one of them has a symptom.
    run_times: Floats  # In Unix seconds.
    unseen_spans: Sequence[tuple[datetime, datetime]]  # Where a fault began among runs that were not read.
    case_counts: Sequence[int]  # How many cases each of those runs measured.

    @cached_property
    def key(self) -> str:
        """The same after an export or a match, so that its findings keep their addresses."""
        return f"{self.device.id} {catalog.identify(self.device.facts).slug}"

    @property
    def cases_by_time(self) -> dict[datetime, int]:
        times = (datetime.fromtimestamp(at, UTC) for at in self.run_times.tolist())
        return dict(zip(times, self.case_counts, strict=True))

    def run_after(self, at: datetime) -> datetime:
        return next((later for later in self.cases_by_time if later > at), at)


def assess(device: DeviceRecord, history: DeviceHistory) -> Assessment:
    rates, outage = rate_history(history.runs), outage_of(history.runs)
    speed = _speed(device, rates, outage) if rates else None
    return Assessment(
        device=device,
        last_runs=history.last_runs,
        schedules=schedules_of(device, history.times),
        speed=speed,
        outage=outage,
        unseen_spans=_unseen_spans(history, speed, outage),
        wrong=_wrong_answers(history),
        health=history.health if any(check.symptoms for check in history.health) else (),
        run_times=np.array([run.ref.at.timestamp() for run in history.runs]),
        case_counts=[len(run.series) for run in history.runs],
    )


def _unseen_spans(
    history: DeviceHistory, speed: Speed | None, outage: Outage | None
) -> list[tuple[datetime, datetime]]:
    spans = [(step.before.at, step.after.at) for step in speed.steps] if speed else []
    if outage and outage.last_good:
        spans.append((outage.last_good.at, outage.since))
    unseen = set(history.times).difference(run.ref.at for run in history.runs) if spans else set()
    return [(start, end) for start, end in spans if any(start < at < end for at in unseen)]


def _speed(device: DeviceRecord, rates: RateHistory, outage: Outage | None) -> Speed:
    steps = find_steps(rates)
    last_step = steps[-1].row if steps else 0
    now = _believable(rates.levels(start=last_step), device, outage)
    gains = [place for place, step in enumerate(steps) if step.effect.log_ratio > 0]
    gain_and_fall = [step.row for step in steps[gains[-1] :][:2]] if gains else []
    return Speed(
        now=now,
        before_steps=rates.levels(stop=steps[0].row) if steps else now,
        after_last_gain=rates.levels(*gain_and_fall) if len(set(gain_and_fall)) > 1 else now,
        steps=steps,
        since=rates.runs[0].ref.at,
        latest=rates.runs[-1].ref,
        conditions=causes.typical([run.conditions for run in rates.runs[-PERSISTENT_RUNS:]]),
        driver=rates.runs[-1].versions.get(DRIVER),
        faster_until=_faster_until(rates, now),
    )


def _faster_until(rates: RateHistory, now: RateLevels) -> dict[Series, datetime]:
    """Two runs in a row that beat a slow device's present level show that it was sound then."""
    is_faster = rates.table > now.values + CLEARLY_FASTER
    found = {}
    for column in np.flatnonzero(is_faster.sum(axis=0) > 1).tolist():
        rows = np.flatnonzero(~np.isnan(rates.table[:, column]))
        faster = is_faster[rows, column]
        if len(lasting := rows[1:][faster[1:] & faster[:-1]]):
            found[rates.series[column]] = rates.runs[lasting[-1]].ref.at
    return found


def _believable(levels: RateLevels, device: DeviceRecord, outage: Outage | None) -> RateLevels:
    """A rate that the card cannot reach must not make its twins look slow.

    A case that crashes has no present rate: its last ones may be from before a repair, or its twins' upgrade.
    """
    void = {series for series, gap in device.gaps.items() if gap.verdict == "impossible"}
    if outage:
        void |= outage.broken_among(levels.series)
    if not void:
        return levels
    return replace(levels, values=np.where([one in void for one in levels.series], np.nan, levels.values))


def _wrong_answers(history: DeviceHistory) -> WrongAnswers | None:
    if not history.wrong:
        return None
    cases = [[case for case in run.unmeasured if case.status == "wrong"] for run in history.wrong]
    return WrongAnswers(
        run_count=history.wrong_count,
        since=history.wrong[0].ref.at,
        runs=[run.ref for run in history.wrong],
        latest=history.wrong[-1].ref,
        latest_cases=cases[-1],
        cases_by_time={run.ref.at: len(wrong) for run, wrong in zip(history.wrong, cases, strict=True)},
    )
