"""Holds a load, and records how the rate and the card's state move."""

import statistics
import time
from typing import NamedTuple

from gpuagent.devices.plausible import plausible
from gpuagent.measure.bench import Bench
from gpuagent.measure.trial import Trial
from gpuagent.report import CurvePoint, Sustained

BATCH_TIME = 0.04
BATCH_CALLS = 400
CURVE_POINTS = 100
SHORTEST_POINT = 0.2
# The energy counter moves about ten times a second, so a shorter span would be off by over 5%.
SHORTEST_ENERGY_SPAN = 2.0


class Mark(NamedTuple):
    at: float
    joules: float | None


def sustain(bench: Bench, trial: Trial, duration: float) -> Sustained:
    repeats = max(1, min(BATCH_CALLS, int(BATCH_TIME / trial.sample()))) if len(trial.launches) == 1 else 1
    step = max(SHORTEST_POINT, duration / CURVE_POINTS)
    start = time.perf_counter()
    curve: list[CurvePoint] = []
    marks: list[Mark] = []
    while (elapsed := time.perf_counter() - start) < duration or not curve:
        samples = [_batch(bench, trial, repeats)]
        while time.perf_counter() - start < min(elapsed + step, duration):
            samples.append(_batch(bench, trial, repeats))
        marks.append(Mark(time.perf_counter() - start, bench.sensors.joules()))
        state = bench.sensors.read()
        readings = state.model_dump() if state else {}
        curve.append(CurvePoint(at=round(marks[-1].at, 3), seconds=statistics.fmean(samples), **readings))
    seconds = statistics.median(point.seconds for point in curve[len(curve) // 2 :])
    watts = _mean_power(marks[max(0, len(marks) // 2 - 1) :])
    return Sustained(duration=marks[-1].at, seconds=seconds, joules=watts and watts * seconds, curve=curve)


def _batch(bench: Bench, trial: Trial, repeats: int) -> float:
    """Time per call of calls queued back to back."""
    seconds = 0.0
    for launch in trial.launches:
        seconds += bench.stopwatch.time_queue(launch, repeats)
    return seconds / repeats


def _mean_power(marks: list[Mark]) -> float | None:
    first, last = marks[0], marks[-1]
    if first.joules is None or last.joules is None or last.at - first.at < SHORTEST_ENERGY_SPAN:
        return None
    watts = (last.joules - first.joules) / (last.at - first.at)
    # The counter may stand still, or jump.
    return watts if watts > 0 and plausible(power_watts=watts) else None
