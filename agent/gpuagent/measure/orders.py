"""What a worker is asked to do with one case, and the result that it answers with."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from gpuagent.definitions import BackendName, Precision
from gpuagent.measure.bench import Bench
from gpuagent.measure.cores import CoreWatch
from gpuagent.measure.stopwatch import TimingError
from gpuagent.measure.sustain import sustain
from gpuagent.measure.trial import Trial
from gpuagent.measure.tuning import describe
from gpuagent.privacy import without_paths
from gpuagent.report import MAX_REASON_LENGTH, Check, Device, Result, Status, Telemetry, format_si
from gpuagent.terminal import one_line
from gpuagent.workloads import BuiltIn, Case
from gpuagent.workloads.registry import Origin, load

# A call is made several times over, and a prediction may be well off.
CALLS_OF_PATIENCE = 50
# Built-in work a second, in any of its units: over ten times what the fastest GPU or CPU core does in fp32.
GPU_CEILING = 5e15
CORE_CEILING = 2e13


@dataclass(frozen=True)
class Subject:
    """What identifies a result within a run."""

    workload: str
    version: int
    precision: Precision
    size: int
    backend: BackendName
    implementation: str

    @property
    def case(self) -> Case:
        return Case(self.precision, self.size, self.backend)

    def result(self, status: Status, **fields: Any) -> Result:
        return Result(**asdict(self), status=status, **fields)

    def without_rate(self, status: Status, reason: str, **fields: Any) -> Result:
        return self.result(status, reason=one_line(without_paths(reason), MAX_REASON_LENGTH), **fields)

    def __str__(self) -> str:
        return f"{self.workload} {self.precision} N={self.size} on {self.backend}"


@dataclass(frozen=True)
class Order(ABC):
    subject: Subject
    origin: Origin
    # Seconds a call, from a smaller size: 0 for the smallest, and None if no smaller one ran.
    predicted: float | None = 0
    duration: float = 0

    @property
    def expected_seconds(self) -> float:
        return self.duration + CALLS_OF_PATIENCE * (self.predicted or 0)

    @abstractmethod
    def carry_out(self, bench: Bench) -> Result: ...

    def _warm_trial(self, bench: Bench) -> Trial:
        trial = Trial(bench, load(self.origin), self.subject.case, self.predicted)
        trial.warm_up()
        return trial

    def _timed(self, bench: Bench, seconds: list[float], **fields: Any) -> Result:
        workload = load(self.origin)
        # Further digits are below any timer's resolution, and double the size of a run.
        rounded = [float(f"{sample:.6g}") for sample in seconds]
        work = float(workload.work(self.subject.case))
        median = statistics.median(rounded)
        if isinstance(workload, BuiltIn) and median < work / _ceiling(bench.backend.device):
            raise TimingError(f"the clocks say {format_si(median, 's')}, in which no device does this work")
        return self.subject.result("ok", work=work, unit=workload.unit, seconds=rounded, **fields)

    def _wrong(self, check: Check, **fields: Any) -> Result:
        reason = f"{check.method}: the error is {check.error:.3g}, and {check.tolerance:.3g} is allowed"
        return self.subject.without_rate("wrong", reason, check=check, **fields)


Execute = Callable[[Order], Result]


class Probe(Order):
    """One call, to predict a larger size from. It is never reported."""

    def carry_out(self, bench: Bench) -> Result:
        return self._timed(bench, [self._warm_trial(bench).sample()], checked=False)


class Burst(Order):
    """The measurement that rankings use."""

    def carry_out(self, bench: Bench) -> Result:
        trial = self._warm_trial(bench)
        watch = CoreWatch(bench.backend.device)
        rule = trial.burst()
        telemetry = bench.sensors.read()
        flags = _flags(bench, telemetry, noisy=rule.noisy, starved=watch.saw_shortage(trial.call_once))
        seen = {"flags": flags, "telemetry": telemetry, "tuning": describe(trial.tuning)}
        check = trial.check()
        if check.failed:
            return self._wrong(check, **seen)
        has_transfers = load(self.origin).has_end_to_end and self.subject.backend != "cpu"
        end_to_end = trial.end_to_end() if has_transfers else None
        return self._timed(bench, rule.samples, check=check, end_to_end_seconds=end_to_end, **seen)


class Sustain(Order):
    """The same call, held for `duration`."""

    def carry_out(self, bench: Bench) -> Result:
        trial = self._warm_trial(bench)
        watch = CoreWatch(bench.backend.device)
        sustained = sustain(bench, trial, self.duration)
        flags = _flags(bench, None, noisy=False, starved=watch.saw_shortage(trial.call_once))
        check = trial.check()
        if check.failed:
            return self._wrong(check, telemetry=bench.sensors.read())
        return self._timed(bench, [sustained.seconds], sustained=sustained, flags=flags)


def _ceiling(device: Device) -> float:
    return CORE_CEILING * device.sm_count if device.kind == "cpu" and device.sm_count else GPU_CEILING


def _flags(bench: Bench, telemetry: Telemetry | None, *, noisy: bool, starved: bool) -> list[str]:
    throttle = set(telemetry.throttle if telemetry else ())
    seen = {
        # The cap sets in during the burst and parts its samples in two, which is no noise.
        "noisy": noisy and "power_cap" not in throttle,
        "throttled": bool(throttle - {"power_cap"}),
        "power_capped": "power_cap" in throttle,
        "contended": starved or bench.sensors.is_shared(),
        "host_clock": not bench.stopwatch.uses_device_clock,
    }
    return [flag for flag, applies in seen.items() if applies]
