"""Whether a device has stopped giving results: its schedule, and what its latest runs lack."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from typing import Literal

from gpuboard.figures import Series
from gpuboard.findings import causes
from gpuboard.findings.causes import Upgrade
from gpuboard.findings.observations import Mishap, Observation, RunRef

WEEKS = timedelta(days=14)
_SITTING = timedelta(minutes=4)
_LEAST_PATIENCE = timedelta(hours=6)


@dataclass(frozen=True)
class Schedule:
    usual_gap: timedelta
    patience: timedelta  # The silence after which something is wrong.


@dataclass(frozen=True)
class Outage:
    mode: Literal["crashing", "unreachable", "skipped", "vanished"]
    last_good: RunRef | None
    since: datetime
    latest: RunRef
    reason: str | None = None
    cases: tuple[Series, ...] = ()
    upgrades: tuple[Upgrade, ...] = ()


def schedule_of(times: Sequence[datetime]) -> Schedule | None:
    """None for a device that is measured by hand now and then."""
    gaps = sorted(gap for earlier, later in pairwise(times) if (gap := later - earlier) > _SITTING)
    if len(gaps) < 3:
        return None
    usual = statistics.median_low(gaps)
    # Nights and weekends are part of a schedule. One long outage is not.
    longest = gaps[-2] if len(gaps) >= 12 else gaps[-1]
    like_clockwork = len(gaps) >= 4 and longest < 1.5 * usual
    if not like_clockwork and sum(gaps[:-1], timedelta()) < timedelta(days=1.5):
        return None
    return Schedule(usual, max(3.5 * usual, 3 * longest, _LEAST_PATIENCE))


def outage_of(runs: Sequence[Observation]) -> Outage | None:
    return (_unreachable(runs) or _crashing(runs) or _skipped(runs)) if runs else None


def _unreachable(runs: Sequence[Observation]) -> Outage | None:
    streak = list(takewhile(lambda run: run.unreachable and not run.series, reversed(runs)))
    good = next((run for run in reversed(runs) if run.series), None)
    if not streak or good is None:
        return None
    upgrades = causes.upgrades(good.versions, streak[-1].versions)
    return Outage(
        "unreachable", good.run, streak[-1].run.at, streak[0].run, streak[0].unreachable, (), upgrades
    )


def _crashing(runs: Sequence[Observation]) -> Outage | None:
    """Cases that failed at their last two tries. One try is enough after an upgrade, or if nothing ran."""
    failures: dict[tuple[object, ...], list[tuple[Observation, Mishap]]] = {}
    good: dict[tuple[object, ...], Observation] = {}
    if not any(mishap.status == "failed" for run in runs for mishap in run.mishaps):
        return None
    seen_layouts = set()
    for run in reversed(runs):
        if id(run.series) not in seen_layouts:
            seen_layouts.add(id(run.series))
            good = dict.fromkeys(map(_case, run.series), run) | good
        for mishap in run.mishaps:
            if mishap.status == "failed" and _case(mishap.series) not in good:
                failures.setdefault(_case(mishap.series), []).append((run, mishap))

    # A case that is no longer tried stops counting.
    recent = min(runs[-5:][0].run.at, runs[-1].run.at - WEEKS)
    broken = [
        (good[case], tries)
        for case, tries in failures.items()
        if case in good and tries[0][0].run.at >= recent and _is_no_accident(good[case], tries)
    ]
    if not broken:
        return None
    last_good, tries = max(broken, key=lambda pair: pair[0].run.at)
    (latest, mishap), (first, _) = tries[0], tries[-1]
    cases = tuple(tries[0][1].series for _, tries in broken)
    upgrades = causes.upgrades(last_good.versions, first.versions)
    return Outage("crashing", last_good.run, first.run.at, latest.run, mishap.reason, cases, upgrades)


def _case(series: Series) -> tuple[object, ...]:
    # A case that crashes early may not know its implementation, and a new version is still the same case.
    return series.workload, series.precision, series.size, series.backend


def _is_no_accident(good: Observation, tries: Sequence[tuple[Observation, Mishap]]) -> bool:
    run = tries[0][0]
    return len(tries) >= 2 or not run.series or bool(causes.upgrades(good.versions, run.versions))


def _skipped(runs: Sequence[Observation]) -> Outage | None:
    streak = list(takewhile(lambda run: not run.series, reversed(runs)))
    skips = [run for run in streak if run.mishaps and all(m.status == "skipped" for m in run.mishaps)]
    if len(skips) < 2 or skips[0].run.at - skips[-1].run.at < WEEKS:
        return None
    good = runs[-len(streak) - 1].run if len(streak) < len(runs) else None
    return Outage("skipped", good, skips[-1].run.at, skips[0].run, skips[0].mishaps[0].reason)
