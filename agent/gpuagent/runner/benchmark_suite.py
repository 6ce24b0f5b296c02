"""Which cases a run measures, in which order, and how long each is expected to take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from msgspec.structs import replace

from gpuagent.definitions import TENSOR_PRECISIONS, BackendName, Precision, ResultKey
from gpuagent.report import MAX_REASON_LENGTH, Device, Result
from gpuagent.runner.workload_info import WorkloadInfo
from gpuagent.timing.cores import NO_CORES
from gpuagent.timing.jobs import BurstJob, Execute, ProbeJob, SustainJob, without_rate
from gpuagent.units import format_si
from gpuagent.workloads.tensor_cores import why_no_hardware

CALL_LIMIT = 0.5
QUICK_CALL_LIMIT = 0.25
# "Is the card worth it?" needs one large size on the CPU too.
CPU_BASELINE = ("gemm", "cpu", 4096)
CPU_BASELINE_CALL_LIMIT = 2
PROBE_LIMIT = 0.02
QUICK_TENSOR_PRECISION = "bf16"
SIZE_HINT = "--size measures it"


class SizeSweep:
    """One workload, precision and backend, from small sizes to large; each size predicts the next."""

    def __init__(
        self, workload: WorkloadInfo, precision: Precision, backend: BackendName, execute: Execute
    ) -> None:
        self.workload, self._precision, self._backend, self._execute = workload, precision, backend, execute
        self._seconds_per_work: float | None = None
        self.largest: Result | None = None

    def key(self, size: int) -> ResultKey:
        return self.workload.key(self._precision, size, self._backend)

    def predict(self, size: int) -> float:
        """Larger sizes use a device at least as well, so this errs on the long side."""
        return (self._seconds_per_work or 0) * self.workload.work[size]

    def forecast(self, size: int) -> float | None:
        """For a job: None where there should be a prediction, and is none."""
        return self.predict(size) if self._seconds_per_work or size <= self.workload.sizes[0] else None

    def _probe(self, size: int) -> Result:
        result = self._execute(ProbeJob(self.key(size), self.workload.source, self.forecast(size)))
        self._learn(result)
        return result

    def _learn(self, result: Result) -> None:
        if seconds := result.median_seconds:
            self._seconds_per_work = seconds / self.workload.work[result.size]

    def approach(self, size: int) -> Result | None:
        """Probe smaller sizes until `size` can be predicted. A probe's failure is the answer."""
        smaller_sizes = [n for n in self.workload.sizes if n < size]
        while smaller_sizes and (self._seconds_per_work is None or self.predict(size) > PROBE_LIMIT):
            short = [n for n in smaller_sizes if 0 < self.predict(n) <= PROBE_LIMIT]
            smaller = short[-1] if short else smaller_sizes[0]
            if self.predict(smaller) > CALL_LIMIT:
                break
            result = self._probe(smaller)
            if result.status == "failed":
                return result.model_copy(update={"size": size})
            smaller_sizes = smaller_sizes[smaller_sizes.index(smaller) + 1 :]
        return None

    def measure(self, size: int) -> Result:
        result = self._execute(BurstJob(self.key(size), self.workload.source, self.forecast(size)))
        self._learn(result)
        if result.status == "ok":
            self.largest = result
        return result

    def probe_if_untimed(self, result: Result) -> None:
        """A case that gave no rate still has a time, without which no larger one is safe."""
        has_run = result.status in ("wrong", "failed") or result.reason == NO_CORES
        if has_run and self._seconds_per_work is None:
            self._probe(result.size)

    def is_affordable(self, size: int, device: Device, limit: float) -> bool:
        return self.predict(size) <= limit or (device.kind == "gpu" and size == self.workload.common_size)

    def sustain(self, duration: float) -> Iterator[Result]:
        """The largest result again, with its sustained rate; or what went wrong under the longer load."""
        if burst := self.largest:
            job = SustainJob(self.key(burst.size), self.workload.source, self.predict(burst.size), duration)
            held = self._execute(job)
            if held.status in ("wrong", "failed"):
                reason = f"under sustained load, {held.reason}"[:MAX_REASON_LENGTH]
                yield held.model_copy(update={"reason": reason})
            elif held.sustained:
                flags = list(dict.fromkeys(burst.flags + held.flags))
                yield burst.model_copy(update={"sustained": held.sustained, "flags": flags})


@dataclass(frozen=True)
class BenchmarkSuite:
    workloads: Sequence[WorkloadInfo]
    precisions: Sequence[Precision] = ()
    size: int | None = None
    quick: bool = False
    sustain: float = 0

    def _sweeps(self, device: Device, backend: BackendName, execute: Execute) -> list[SizeSweep]:
        return [
            SizeSweep(workload.on(device), precision, backend, execute)
            for workload in sorted(self.workloads, key=lambda workload: workload.measuring_order)
            if backend in workload.implementations and (device.kind == "gpu" or not workload.gpu_only)
            for precision in workload.precisions
            if self._wants(precision) and not why_no_hardware(device, precision)
        ]

    def _wants(self, precision: Precision) -> bool:
        if self.precisions:
            return precision in self.precisions
        return not self.quick or precision not in TENSOR_PRECISIONS or precision == QUICK_TENSOR_PRECISION

    def _without_hardware(self, device: Device, backend: BackendName) -> Iterator[Result]:
        """A card is told what it has no hardware for only when that was asked for by name."""
        for workload, precision in product(self.workloads, dict.fromkeys(self.precisions)):
            if precision in workload.precisions and (reason := why_no_hardware(device, precision)):
                key = workload.key(precision, self.size or workload.quick_size, "cuda")
                yield without_rate(replace(key, backend=backend), "skipped", reason)

    def results(
        self, device: Device, backend: BackendName, execute: Execute, share: float = 1
    ) -> Iterator[Result]:
        if device.kind == "gpu":
            yield from self._without_hardware(device, backend)
        sweeps = self._sweeps(device, backend, execute)
        for sweep in sweeps:
            if self.size or self.quick:
                yield self._one_size(sweep, device)
            else:
                yield from _all_sizes(sweep, device)
        # Last, so that their heat does not slow a burst.
        if self.sustain:
            for sweep in sweeps:
                yield from sweep.sustain(self.sustain)

    def _one_size(self, sweep: SizeSweep, device: Device) -> Result:
        size = self.size or sweep.workload.quick_size
        if failure := sweep.approach(size):
            return failure
        if not self.size and not sweep.is_affordable(size, device, QUICK_CALL_LIMIT):
            affordable = (n for n in sweep.workload.sizes if sweep.is_affordable(n, device, QUICK_CALL_LIMIT))
            size = max(affordable, default=sweep.workload.sizes[0])
        return sweep.measure(size)


def _all_sizes(sweep: SizeSweep, device: Device) -> Iterator[Result]:
    for size in sweep.workload.sizes:
        key = sweep.key(size)
        limit = CPU_BASELINE_CALL_LIMIT if (key.workload, key.backend, size) == CPU_BASELINE else CALL_LIMIT
        if sweep.is_affordable(size, device, limit):
            yield (result := sweep.measure(size))
            sweep.probe_if_untimed(result)
        else:
            reason = f"a call would take about {format_si(sweep.predict(size), 's')}, over {limit} s"
            yield without_rate(key, "skipped", f"{reason}; {SIZE_HINT}")
