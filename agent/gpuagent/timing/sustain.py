"""Holds a load, and records how the rate and the card's state move."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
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
    curve: list[CurvePoint] = []
    energy: list[EnergyReading] = []
    for point in hold(context, partial(_batch, context, prepared, calls_a_batch(prepared)), duration):
        curve.append(point)
        energy.append(EnergyReading(point.at, context.sensors.joules()))
    seconds = statistics.median(settled_seconds(curve))
    watts = _mean_power(energy[max(0, len(energy) // 2 - 1) :])
    return Sustained(duration=curve[-1].at, seconds=seconds, joules=watts and watts * seconds, curve=curve)


def calls_a_batch(prepared: PreparedCase) -> int:
    """Enough to keep the device busy, and few enough for a display's watchdog."""
    if len(prepared.launches) > 1:
        return 1
    return max(1, min(BATCH_CALLS, int(BATCH_TIME / prepared.sample())))


def hold(
    context: WorkerContext,
    batch: Callable[[], float],
    duration: float,
    must_stop: Callable[[], bool] = lambda: False,
) -> Iterator[CurvePoint]:
    """Repeats `batch`, which gives its time per call, and yields at least one point."""
    step = max(SHORTEST_POINT, duration / CURVE_POINTS)
    start, elapsed = time.perf_counter(), 0.0
    while True:
        samples = [batch()]
        while time.perf_counter() - start < min(elapsed + step, duration) and not must_stop():
            samples.append(batch())
        elapsed = time.perf_counter() - start
        state = context.sensors.read()
        readings = state.model_dump() if state else {}
        yield CurvePoint(at=math.ceil(elapsed * 1000) / 1000, seconds=statistics.fmean(samples), **readings)
        if elapsed >= duration or must_stop():
            return


def settled_seconds(curve: Sequence[CurvePoint]) -> list[float]:
    """Of the second half, when the card has met its power limit and warmed up."""
    return [point.seconds for point in curve[len(curve) // 2 :]]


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
