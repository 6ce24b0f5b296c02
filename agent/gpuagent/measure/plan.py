"""Which cases a run measures, in which order, and how long each is expected to take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuagent.definitions import BackendName, Precision
from gpuagent.measure.cores import NO_CORES
from gpuagent.measure.orders import Burst, Execute, Probe, Subject, Sustain
from gpuagent.measure.outline import Outline
from gpuagent.report import MAX_REASON_LENGTH, Device, Result, format_si

CALL_LIMIT = 0.5
QUICK_CALL_LIMIT = 0.25
PROBE_LIMIT = 0.02
SIZE_HINT = "--size measures it"
# A card that has reached its power cap, as under GEMM, keeps a lower clock for seconds after. So GEMM comes
# last, and the next backend starts with the workloads that wait for memory and hardly feel the clock.
MEASURED_LAST = ("pi", "fft", "gemm")


class Climb:
    """One workload, precision and backend, from small sizes to large; each size predicts the next."""

    def __init__(
        self, outline: Outline, precision: Precision, backend: BackendName, execute: Execute
    ) -> None:
        self.outline, self._precision, self._backend, self._execute = outline, precision, backend, execute
        self._seconds_per_work: float | None = None
        self.largest: Result | None = None

    def subject(self, size: int) -> Subject:
        return self.outline.subject(self._precision, size, self._backend)

    def predict(self, size: int) -> float:
        """Larger sizes use a device at least as well, so this errs on the long side."""
        return (self._seconds_per_work or 0) * self.outline.work[size]

    def forecast(self, size: int) -> float | None:
        """For an order: None where there should be a prediction, and is none."""
        return self.predict(size) if self._seconds_per_work or size <= self.outline.sizes[0] else None

    def _probe(self, size: int) -> Result:
        result = self._execute(Probe(self.subject(size), self.outline.origin, self.forecast(size)))
        self._learn(result)
        return result

    def _learn(self, result: Result) -> None:
        if seconds := result.median_seconds:
            self._seconds_per_work = seconds / self.outline.work[result.size]

    def approach(self, size: int) -> Result | None:
        """Probe smaller sizes until `size` can be predicted. A probe's failure is the answer."""
        rungs = [rung for rung in self.outline.sizes if rung < size]
        while rungs and (self._seconds_per_work is None or self.predict(size) > PROBE_LIMIT):
            short = [rung for rung in rungs if 0 < self.predict(rung) <= PROBE_LIMIT]
            rung = short[-1] if short else rungs[0]
            if self.predict(rung) > CALL_LIMIT:
                break
            result = self._probe(rung)
            if result.status == "failed":
                return result.model_copy(update={"size": size})
            rungs = rungs[rungs.index(rung) + 1 :]
        return None

    def measure(self, size: int) -> Result:
        result = self._execute(Burst(self.subject(size), self.outline.origin, self.forecast(size)))
        self._learn(result)
        if result.status == "ok":
            self.largest = result
        return result

    def regain_footing(self, result: Result) -> None:
        """A case that gave no rate still has a time, without which no larger one is safe."""
        has_run = result.status in ("wrong", "failed") or result.reason == NO_CORES
        if has_run and self._seconds_per_work is None:
            self._probe(result.size)

    def is_affordable(self, size: int, device: Device, limit: float) -> bool:
        return self.predict(size) <= limit or (device.kind == "gpu" and size == self.outline.common_size)

    def sustain(self, duration: float) -> Iterator[Result]:
        """The largest result again, with its sustained rate; or what went wrong under the longer load."""
        if burst := self.largest:
            held = self._execute(
                Sustain(self.subject(burst.size), self.outline.origin, self.predict(burst.size), duration)
            )
            if held.status in ("wrong", "failed"):
                yield held.model_copy(
                    update={"reason": f"under sustained load, {held.reason}"[:MAX_REASON_LENGTH]}
                )
            elif held.sustained:
                flags = list(dict.fromkeys(burst.flags + held.flags))
                yield burst.model_copy(update={"sustained": held.sustained, "flags": flags})


@dataclass(frozen=True)
class Plan:
    outlines: Sequence[Outline]
    precisions: Sequence[Precision] = ()
    size: int | None = None
    quick: bool = False
    sustain: float = 0

    def _climbs(self, device: Device, backend: BackendName, execute: Execute) -> list[Climb]:
        return [
            Climb(outline, precision, backend, execute)
            for outline in sorted(self.outlines, key=_turn)
            if backend in outline.implementations and (device.kind == "gpu" or not outline.gpu_only)
            for precision in outline.precisions
            if precision in self.precisions or not self.precisions
        ]

    def results(
        self, device: Device, backend: BackendName, execute: Execute, share: float = 1
    ) -> Iterator[Result]:
        climbs = self._climbs(device, backend, execute)
        for climb in climbs:
            if self.size or self.quick:
                yield self._one_size(climb, device)
            else:
                yield from _all_sizes(climb, device)
        # Last, so that their heat does not slow a burst.
        for climb in climbs if self.sustain else ():
            yield from climb.sustain(self.sustain)

    def _one_size(self, climb: Climb, device: Device) -> Result:
        size = self.size or climb.outline.quick_size
        if failure := climb.approach(size):
            return failure
        if not self.size and not climb.is_affordable(size, device, QUICK_CALL_LIMIT):
            affordable = (n for n in climb.outline.sizes if climb.is_affordable(n, device, QUICK_CALL_LIMIT))
            size = max(affordable, default=climb.outline.sizes[0])
        return climb.measure(size)


def _turn(outline: Outline) -> int:
    return MEASURED_LAST.index(outline.name) if outline.name in MEASURED_LAST else -1


def _all_sizes(climb: Climb, device: Device) -> Iterator[Result]:
    for size in climb.outline.sizes:
        if climb.is_affordable(size, device, CALL_LIMIT):
            yield (result := climb.measure(size))
            climb.regain_footing(result)
        else:
            reason = f"a call would take about {format_si(climb.predict(size), 's')}, over {CALL_LIMIT} s"
            yield climb.subject(size).without_rate("skipped", f"{reason}; {SIZE_HINT}")
