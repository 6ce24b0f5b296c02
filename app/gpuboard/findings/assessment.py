"""All that the detectors need of one device, worked out once each time its history changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from gpuboard import catalog
from gpuboard.figures.columns import Floats
from gpuboard.findings import causes
from gpuboard.findings.changepoints.events import Step, find_steps
from gpuboard.findings.observations import Conditions, History, Mishap, RunRef
from gpuboard.findings.outages import Outage, Schedule, outage_of, schedule_of
from gpuboard.findings.rate_history import PERSISTENT_RUNS, Levels, Rates, rates_of
from gpuboard.lab import DeviceRecord


@dataclass(frozen=True)
class WrongAnswers:
    run_count: int
    since: datetime
    last_arrived: RunRef
    latest: RunRef
    mishaps: Sequence[Mishap]  # Of the latest run.
    cases_by_time: Mapping[datetime, int]


@dataclass(frozen=True, eq=False)
class Speed:
    now: Levels
    before_steps: Levels
    steps: Sequence[Step]
    since: datetime
    latest: RunRef
    conditions: Conditions
    driver: str | None


@dataclass(frozen=True, eq=False)
class Assessment:
    device: DeviceRecord
    latest: RunRef | None
    schedule: Schedule | None
    speed: Speed | None
    outage: Outage | None
    wrong: WrongAnswers | None
    activity: Floats  # A row a run: its Unix time, and how many cases it measured.

    @property
    def subject(self) -> str:
        """Names the device in a way that survives an export and import."""
        return f"{self.device.id} {self.device.card.slug}"

    @property
    def key(self) -> str:
        """The same, whichever card an admin files it under, so that its findings keep their addresses."""
        return f"{self.device.id} {catalog.identify(self.device.facts).slug}"

    @property
    def cases_by_time(self) -> dict[datetime, int]:
        return {datetime.fromtimestamp(at, UTC): int(cases) for at, cases in self.activity.tolist()}


def assess(device: DeviceRecord, history: History) -> Assessment:
    rates = rates_of(history.runs)
    return Assessment(
        device=device,
        latest=history.runs[-1].run if history.runs else None,
        schedule=schedule_of(history.times),
        speed=_speed(device, rates) if rates else None,
        outage=outage_of(history.runs),
        wrong=_wrong_answers(history),
        activity=np.array([(run.run.at.timestamp(), len(run.series)) for run in history.runs]).reshape(-1, 2),
    )


def _speed(device: DeviceRecord, rates: Rates) -> Speed:
    steps = find_steps(rates)
    now = _without_impossible(device, rates.levels(slice(steps[-1].row if steps else 0, None)))
    return Speed(
        now=now,
        before_steps=rates.levels(slice(steps[0].row)) if steps else now,
        steps=steps,
        since=rates.runs[0].run.at,
        latest=rates.runs[-1].run,
        conditions=causes.typical([run.conditions for run in rates.runs[-PERSISTENT_RUNS:]]),
        driver=rates.runs[-1].versions.get(causes.DRIVER),
    )


def _without_impossible(device: DeviceRecord, levels: Levels) -> Levels:
    """A rate that the card cannot reach must not make its twins look slow."""
    impossible = {series for series, gap in device.gaps.items() if gap.verdict == "impossible"}
    if not impossible:
        return levels
    return replace(levels, values=np.where([s in impossible for s in levels.series], np.nan, levels.values))


def _wrong_answers(history: History) -> WrongAnswers | None:
    if not history.wrong:
        return None
    mishaps = [[mishap for mishap in run.mishaps if mishap.status == "wrong"] for run in history.wrong]
    return WrongAnswers(
        run_count=history.wrong_count,
        since=history.wrong[0].run.at,
        last_arrived=max(run.run for run in history.wrong),
        latest=history.wrong[-1].run,
        mishaps=mishaps[-1],
        cases_by_time={run.run.at: len(wrong) for run, wrong in zip(history.wrong, mishaps, strict=True)},
    )
