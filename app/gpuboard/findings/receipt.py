"""The sentence in a receipt: how a run compares with the device's twins, or with the reference run."""

import heapq
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping
from operator import attrgetter

from gpuagent import report
from gpuboard import text
from gpuboard.figures import DOUBTFUL_FLAGS, Series, across_devices, is_contended
from gpuboard.findings import slow_devices, twins
from gpuboard.lab import DeviceRecord, Lab
from gpuboard.text import BACKENDS
from gpuboard.views.shown_rate import TRANSFERS

# The sentence is made while the agent waits, so a large card is represented by its latest reporters.
MOST_TWINS = 15
_LEVEL = 0.03

Gaps = dict[tuple[str, str], float]  # By workload and backend.


def standing(lab: Lab, device: DeviceRecord, run: report.Run) -> str | None:
    """None if there is nothing to compare."""
    if device.origin != "measured":
        return None
    others = [
        other
        for other in lab.cards[device.card.slug].devices
        if other.origin == "measured"
        and other.key != device.key
        and not lab.machines[other.machine_id].retired
    ]
    shown = heapq.nlargest(
        MOST_TWINS, (other for other in others if other.figures), key=lambda other: other.last_run_at
    )
    name = device.card.name
    figures = across_devices([other.figures for other in shown]) if shown else {}
    if gaps := _gaps(run, {series: figure.rate for series, figure in figures.items()}):
        median = f"the median of {len(shown)} other {name} devices"
        return _sentence(run, gaps, median if len(shown) > 1 else f"the lab's other {name}")
    reference = twins.reference_log_rates(lab, device.card.slug)
    gaps = _gaps(
        run, {one: math.exp(rate) for one, rate in reference.items() if one.workload not in TRANSFERS}
    )
    return _sentence(run, gaps, f"the reference run of the {name}") if gaps else None


def _gaps(run: report.Run, expected: Mapping[Series, float]) -> Gaps:
    """The mean log ratio at the largest sizes that both sides have. A shared card says nothing of itself."""
    gaps: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for result in sorted(run.results, key=attrgetter("size"), reverse=True):
        by_precision = gaps[result.workload, result.backend]
        if result.precision in by_precision or not result.checked or is_contended(run.device, result):
            continue
        if (rate := result.rate) and (usual := expected.get(Series.of(result.key, "measured"))):
            by_precision[result.precision] = math.log(rate / usual)
    return {part: statistics.fmean(ratios.values()) for part, ratios in gaps.items() if ratios}


def _sentence(run: report.Run, gaps: Gaps, others: str) -> str:
    overall = statistics.median_high(gaps.values())
    relation = "within 3% of" if abs(overall) < _LEVEL else f"{text.speed(overall)} than"
    exception = _exception(gaps, min(overall, 0) - slow_devices.LEAST_GAP)
    if exception:
        exception = f", {'and' if overall <= -_LEVEL else 'but'} {exception}"
    excuse = _excuse(run) if exception or overall <= -_LEVEL else ""
    return f"This run is {relation} {others}{exception}.{excuse}"


def _excuse(run: report.Run) -> str:
    """The commonest of the flags that slow a result, if most results have it."""
    timed = [result for result in run.results if result.seconds]
    counts = Counter(flag for result in timed for flag in result.flags if flag in DOUBTFUL_FLAGS)
    for flag, count in counts.most_common(1):
        if 2 * count > len(timed):
            return f" In most cases, {report.FLAGS[flag]}."
    return ""


def _exception(gaps: Gaps, least: float) -> str:
    """Names the backend too where the workload is sound on another."""
    workload, backend = min(gaps, key=gaps.__getitem__)
    alike = [gap for (name, _), gap in gaps.items() if name == workload]
    if min(alike) >= least:
        return ""
    if max(alike) < least:
        return f"{text.speed(statistics.fmean(alike))} on {text.workload(workload)}"
    return f"{text.speed(min(alike))} on {text.workload(workload)} ({BACKENDS[backend]})"
