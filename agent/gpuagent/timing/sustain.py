"""Holds a load, and records how the rate and the card's state move."""

import statistics
import time
from typing import NamedTuple

from gpuagent.devices.plausible import plausible
from gpuagent.report import CurvePoint, Sustained
from gpuagent.timing.context import WorkerContext
from gpuagent.timing.prepared_case import PreparedCase

BATCH_TIME = 0.04
BATCH_CALLS = 400
CURVE_POINTS = 100
SHORTEST_POINT = 0.2
# The energy counter moves about ten times a second, so a shorter span would be off by over 5%.
SHORTEST_ENERGY_SPAN = 2.0


class EnergyReading(NamedTuple):
    at: float
    joules: float | None


def sustain(context: WorkerContext, prepared: PreparedCase, duration: float) -> Sustained:
    repeats = (
        max(1, min(BATCH_CALLS, int(BATCH_TIME / prepared.sample()))) if len(prepared.launches) == 1 else 1
    )
    step = max(SHORTEST_POINT, duration / CURVE_POINTS)
    start = time.perf_counter()
    curve: list[CurvePoint] = []
    energy: list[EnergyReading] = []
    while (elapsed := time.perf_counter() - start) < duration or not curve:
        samples = [_batch(context, prepared, repeats)]
        while time.perf_counter() - start < min(elapsed + step, duration):
            samples.append(_batch(context, prepared, repeats))
        energy.append(EnergyReading(time.perf_counter() - start, context.sensors.joules()))
        state = context.sensors.read()
        readings = state.model_dump() if state else {}
        curve.append(CurvePoint(at=round(energy[-1].at, 3), seconds=statistics.fmean(samples), **readings))
    seconds = statistics.median(point.seconds for point in curve[len(curve) // 2 :])
    watts = _mean_power(energy[max(0, len(energy) // 2 - 1) :])
    return Sustained(duration=energy[-1].at, seconds=seconds, joules=watts and watts * seconds, curve=curve)


def _batch(context: WorkerContext, prepared: PreparedCase, repeats: int) -> float:
    """Time per call of calls queued back to back."""
    return sum(context.stopwatch.time_queue(launch, repeats) for launch in prepared.launches) / repeats


def _mean_power(energy: list[EnergyReading]) -> float | None:
    first, last = energy[0], energy[-1]
    if first.joules is None or last.joules is None or last.at - first.at < SHORTEST_ENERGY_SPAN:
        return None
    watts = (last.joules - first.joules) / (last.at - first.at)
    # The counter may stand still, or jump.
    return watts if watts > 0 and plausible(power_watts=watts) else None
