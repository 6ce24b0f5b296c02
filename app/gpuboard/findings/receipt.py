"""The sentence in a receipt: how a run compares with the device's twins, or with the reference run."""

import heapq
import math
import statistics
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter

from gpuagent import report
from gpuagent.definitions import TRANSFERS
from gpuboard import text
from gpuboard.figures import DOUBTFUL_FLAGS, Series, is_contended
from gpuboard.findings.grouping import grouped
from gpuboard.findings.slow_devices import LEAST_GAP
from gpuboard.findings.twins import against_twins, reference_log_rates, twins_of
from gpuboard.lab import DeviceRecord, Lab

# The sentence is made while the agent waits, so a large card is represented by its latest reporters.
MOST_TWINS = 15
_LEVEL = 0.03


@dataclass(frozen=True)
class _BackendGap:
    """The mean log ratio of one workload on one backend, over its precisions."""

    workload: str
    backend: str
    log_ratio: float


def standing(lab: Lab, device: DeviceRecord, run: report.Run) -> str | None:
    """None if there is nothing to compare."""
    if device.origin != "measured":
        return None
    name = device.card.name
    twins = heapq.nlargest(MOST_TWINS, twins_of(lab, device), key=attrgetter("last_run_at"))
    if rates := _largest_rates(run, lambda series: any(series in twin.figures for twin in twins)):
        gaps = {series: math.log(found.ratio) for series, found in against_twins(rates, twins).items()}
        median = f"the median of {len(twins)} other {name} devices"
        return _sentence(run, gaps, median if len(twins) > 1 else f"the lab's other {name}")
    reference = reference_log_rates(lab, device.card.slug)
    if rates := _largest_rates(run, lambda series: series in reference and series.workload not in TRANSFERS):
        gaps = {series: math.log(rate) - reference[series] for series, rate in rates.items()}
        return _sentence(run, gaps, f"the reference run of the {name}")
    return None


def _largest_rates(run: report.Run, is_comparable: Callable[[Series], bool]) -> dict[Series, float]:
    """Each workload, precision and backend at its largest comparable size. A shared card says nothing."""
    rates, seen = {}, set()
    for result in sorted(run.results, key=attrgetter("size"), reverse=True):
        sweep = result.workload, result.precision, result.backend
        if sweep in seen or not result.checked or is_contended(run.device, result):
            continue
        series = Series.of(result.key, "measured")
        if result.rate and is_comparable(series):
            rates[series] = result.rate
            seen.add(sweep)
    return rates


def _by_backend(log_ratios: Mapping[Series, float]) -> list[_BackendGap]:
    return [
        _BackendGap(workload, backend, statistics.fmean(log_ratios[series] for series in own))
        for (workload, backend), own in grouped(log_ratios, attrgetter("workload", "backend")).items()
    ]


def _sentence(run: report.Run, log_ratios: Mapping[Series, float], others: str) -> str:
    gaps = _by_backend(log_ratios)
    overall = statistics.median_high(gap.log_ratio for gap in gaps)
    relation = f"within {_LEVEL:.0%} of" if abs(overall) < _LEVEL else f"{text.speed(overall)} than"
    exception = _exception(gaps, min(overall, 0) - LEAST_GAP)
    if exception:
        exception = f", {'and' if overall <= -_LEVEL else 'but'} {exception}"
    reason = _common_flag(run) if exception or overall <= -_LEVEL else ""
    return f"This run is {relation} {others}{exception}.{reason}"


def _common_flag(run: report.Run) -> str:
    """The commonest of the flags that slow a result, if most results have it."""
    timed = [result for result in run.results if result.seconds]
    counts = Counter(flag for result in timed for flag in result.flags if flag in DOUBTFUL_FLAGS)
    for flag, count in counts.most_common(1):
        if 2 * count > len(timed):
            return f" In most cases, {report.FLAGS[flag]}."
    return ""


def _exception(gaps: list[_BackendGap], least: float) -> str:
    """Names the backend too where the workload is sound on another."""
    worst = min(gaps, key=attrgetter("log_ratio"))
    if worst.log_ratio >= least:
        return ""
    workload = text.workload(worst.workload)
    alike = [gap.log_ratio for gap in gaps if gap.workload == worst.workload]
    if max(alike) < least:
        return f"{text.speed(statistics.fmean(alike))} on {workload}"
    return f"{text.speed(worst.log_ratio)} on {workload} ({text.backend_title(worst.backend)})"
