"""Whether a device has stopped giving results: what its latest runs lack."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Literal

from msgspec.structs import replace

from gpuagent.definitions import ResultKey
from gpuboard.figures import Series
from gpuboard.findings import causes
from gpuboard.findings.causes import Upgrade
from gpuboard.store.run_features import RunFeatures, RunRef, UnmeasuredCase

_RECENT_TIME = timedelta(days=14)
_RECENT_RUNS = 5
_LONG_SKIPPED = timedelta(days=14)


@dataclass(frozen=True)
class Outage:
    mode: Literal["crashing", "unreachable", "skipped", "vanished"]
    last_good: RunRef | None
    since: datetime
    latest: RunRef
    reason: str | None = None
    cases: tuple[ResultKey, ...] = ()
    upgrades: tuple[Upgrade, ...] = ()
    last_whole: RunRef | None = None  # The last good run of the case that broke first.

    def broken_among(self, series: Sequence[Series]) -> set[Series]:
        broken = set(map(_case, self.cases))
        return {one for one in series if _case(one) in broken}


@dataclass
class _FailingCase:
    last_failure: UnmeasuredCase
    runs: list[RunFeatures] = field(default_factory=list)  # Newest first, back to where it last ran.


def outage_of(runs: Sequence[RunFeatures]) -> Outage | None:
    return (_unreachable(runs) or _crashing(runs) or _never_worked(runs) or _skipped(runs)) if runs else None


def _unreachable(runs: Sequence[RunFeatures]) -> Outage | None:
    streak = list(takewhile(lambda run: run.unreachable and not run.series, reversed(runs)))
    good = next((run for run in reversed(runs) if run.series), None)
    if not streak or good is None:
        return None
    latest, first = streak[0], streak[-1]
    upgrades = causes.upgrades(good.versions, first.versions)
    return Outage("unreachable", good.ref, first.ref.at, latest.ref, latest.unreachable, upgrades=upgrades)


def _crashing(runs: Sequence[RunFeatures]) -> Outage | None:
    """Cases that failed at their last two tries. One try is enough after an upgrade, or if nothing ran."""
    if not any(case.status == "failed" for run in runs for case in run.unmeasured):
        return None
    failing: dict[ResultKey, _FailingCase] = {}
    last_good: dict[ResultKey, RunFeatures] = {}
    seen_layouts = set()
    for run in reversed(runs):
        if id(run.series) not in seen_layouts:
            seen_layouts.add(id(run.series))
            last_good = dict.fromkeys(map(_case, run.series), run) | last_good
        for result in run.unmeasured:
            if result.status == "failed" and _case(result.key) not in last_good:
                failing.setdefault(_case(result.key), _FailingCase(result)).runs.append(run)

    # A case that is no longer tried stops counting.
    recent = min(runs[-_RECENT_RUNS:][0].ref.at, runs[-1].ref.at - _RECENT_TIME)
    broken = [
        case
        for case, tries in failing.items()
        if case in last_good
        and tries.runs[0].ref.at >= recent
        and _is_no_accident(last_good[case], tries.runs)
    ]
    if not broken:
        return None
    newest = max(broken, key=lambda case: last_good[case].ref.at)
    good, tries = last_good[newest], failing[newest]
    latest, first = tries.runs[0], tries.runs[-1]
    cases = tuple(failing[case].last_failure.key for case in dict.fromkeys([newest, *broken]))
    upgrades = causes.upgrades(good.versions, first.versions)
    whole = min((last_good[case].ref for case in broken), key=lambda run: run.at)
    reason = tries.last_failure.reason
    return Outage("crashing", good.ref, first.ref.at, latest.ref, reason, cases, upgrades, whole)


def _case(key: ResultKey) -> ResultKey:
    # A case that crashes early may not know its implementation, and a new version is still the same case.
    return replace(ResultKey(**key.key_fields()), version=0, implementation="")


def _is_no_accident(good: RunFeatures, failed: Sequence[RunFeatures]) -> bool:
    latest = failed[0]
    return len(failed) > 1 or not latest.series or bool(causes.upgrades(good.versions, latest.versions))


def _never_worked(runs: Sequence[RunFeatures]) -> Outage | None:
    """As with a spare that arrives dead. A card that runs some cases and never others has its limits."""
    if any(run.series for run in runs):
        return None
    tries = [run for run in runs if any(case.status == "failed" for case in run.unmeasured)]
    if len(tries) < 2 or tries[-1] is not runs[-1]:
        return None
    failed = [case for case in tries[-1].unmeasured if case.status == "failed"]
    cases = tuple(case.key for case in failed)
    return Outage("crashing", None, tries[0].ref.at, tries[-1].ref, failed[0].reason, cases)


def _skipped(runs: Sequence[RunFeatures]) -> Outage | None:
    streak = list(takewhile(lambda run: not run.series, reversed(runs)))
    skips = [run for run in streak if {case.status for case in run.unmeasured} == {"skipped"}]
    if not skips or skips[0].ref.at - skips[-1].ref.at < _LONG_SKIPPED:
        return None
    latest, first = skips[0], skips[-1]
    good = runs[-len(streak) - 1].ref if len(streak) < len(runs) else None
    return Outage("skipped", good, first.ref.at, latest.ref, latest.unmeasured[0].reason)
