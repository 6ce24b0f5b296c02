"""What a worker is asked to do with one case, and the result that it answers with."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpuagent.definitions import ResultKey
from gpuagent.report import MAX_REASON_LENGTH, Check, Device, Result, Status, Telemetry
from gpuagent.system.privacy import without_paths
from gpuagent.system.terminal import one_line
from gpuagent.timing.context import WorkerContext
from gpuagent.timing.cores import CoreWatch
from gpuagent.timing.prepared_case import PreparedCase
from gpuagent.timing.stopwatch import TimingError
from gpuagent.timing.sustain import sustain
from gpuagent.timing.tuning import describe
from gpuagent.units import format_si
from gpuagent.workloads import Case
from gpuagent.workloads.built_in import BuiltIn
from gpuagent.workloads.registry import WorkloadSource, load

# A call is made several times over, and a prediction may be well off.
CALLS_OF_PATIENCE = 50
# Built-in work a second, in any of its units: over ten times what the fastest GPU or CPU core does in fp32.
GPU_CEILING = 5e15
CORE_CEILING = 2e13


def with_rate(key: ResultKey, **fields: Any) -> Result:
    return Result(**key.key_fields(), status="ok", **fields)


def without_rate(key: ResultKey, status: Status, reason: str, **fields: Any) -> Result:
    reason = one_line(without_paths(reason), MAX_REASON_LENGTH)
    return Result(**key.key_fields(), status=status, reason=reason, **fields)


@dataclass(frozen=True)
class Job(ABC):
    key: ResultKey
    source: WorkloadSource
    # Seconds a call, from a smaller size: 0 for the smallest, and None if no smaller one ran.
    predicted: float | None = 0
    duration: float = 0

    def __str__(self) -> str:
        return f"{self.key.workload} {self.key.precision} N={self.key.size} on {self.key.backend}"

    @property
    def case(self) -> Case:
        return Case(self.key.precision, self.key.size, self.key.backend)

    @property
    def expected_seconds(self) -> float:
        return self.duration + CALLS_OF_PATIENCE * (self.predicted or 0)

    @abstractmethod
    def run(self, context: WorkerContext) -> Result: ...

    def _warm_case(self, context: WorkerContext) -> PreparedCase:
        prepared = PreparedCase(context, load(self.source), self.case, self.predicted)
        prepared.warm_up()
        return prepared

    def _timed(self, context: WorkerContext, seconds: list[float], **fields: Any) -> Result:
        workload = load(self.source)
        # Further digits are below any timer's resolution, and double the size of a run.
        rounded = [float(f"{sample:.6g}") for sample in seconds]
        work = float(workload.work(self.case))
        median = statistics.median(rounded)
        if isinstance(workload, BuiltIn) and median < work / _ceiling(context.backend.device):
            raise TimingError(f"the clocks say {format_si(median, 's')}, in which no device does this work")
        return with_rate(self.key, work=work, unit=workload.unit, seconds=rounded, **fields)

    def _wrong(self, check: Check, **fields: Any) -> Result:
        reason = f"{check.method}: the error is {check.error:.3g}, and {check.tolerance:.3g} is allowed"
        return without_rate(self.key, "wrong", reason, check=check, **fields)


Execute = Callable[[Job], Result]


class ProbeJob(Job):
    """One call, to predict a larger size from. It is never reported."""

    def run(self, context: WorkerContext) -> Result:
        return self._timed(context, [self._warm_case(context).sample()], checked=False)


class BurstJob(Job):
    """The measurement that rankings use."""

    def run(self, context: WorkerContext) -> Result:
        prepared = self._warm_case(context)
        watch = CoreWatch(context.backend.device)
        rule = prepared.burst()
        telemetry = context.sensors.read()
        is_cpu = context.backend.device.kind == "cpu"
        # A CPU's calls differ by 5 to 10% where its cores share a chip with others' work, or change their
        # clocks, so its median needs more samples than a card's. None help while cores are kept from it.
        if is_cpu and rule.may_settle and not watch.saw_shortage(prepared.call_once):
            while rule.may_settle:
                prepared.add_sample(rule)
        flags = _flags(context, telemetry, noisy=rule.noisy, starved=watch.saw_shortage(prepared.call_once))
        seen = {"flags": flags, "telemetry": telemetry, "tuning": describe(prepared.tuning)}
        check = prepared.check()
        if check.failed:
            return self._wrong(check, **seen)
        has_transfers = load(self.source).has_end_to_end and context.backend.runs_kernels
        end_to_end = prepared.end_to_end(statistics.median(rule.samples)) if has_transfers else None
        return self._timed(context, rule.samples, check=check, end_to_end_seconds=end_to_end, **seen)


class SustainJob(Job):
    """The same call, held for `duration`."""

    def run(self, context: WorkerContext) -> Result:
        prepared = self._warm_case(context)
        watch = CoreWatch(context.backend.device)
        sustained = sustain(context, prepared, self.duration)
        flags = _flags(context, None, noisy=False, starved=watch.saw_shortage(prepared.call_once))
        check = prepared.check()
        if check.failed:
            return self._wrong(check, telemetry=context.sensors.read())
        return self._timed(context, [sustained.seconds], sustained=sustained, flags=flags)


def _ceiling(device: Device) -> float:
    return CORE_CEILING * device.sm_count if device.kind == "cpu" and device.sm_count else GPU_CEILING


def _flags(context: WorkerContext, telemetry: Telemetry | None, *, noisy: bool, starved: bool) -> list[str]:
    throttle = set(telemetry.throttle if telemetry else ())
    seen = {
        # The cap sets in during the burst and parts its samples in two, which is no noise.
        "noisy": noisy and "power_cap" not in throttle,
        "throttled": bool(throttle - {"power_cap"}),
        "power_capped": "power_cap" in throttle,
        "contended": starved or context.sensors.is_shared(),
        "host_clock": not context.stopwatch.uses_device_clock,
    }
    return [flag for flag, applies in seen.items() if applies]
