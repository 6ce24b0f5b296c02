"""The loads of `check` and `verify`, as jobs for a worker."""

import statistics
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from gpuagent.backends import Backend
from gpuagent.report import Check, LoadPoint, Result
from gpuagent.timing.context import READY, WorkerContext
from gpuagent.timing.cores import CoreWatch
from gpuagent.timing.integrity.diagnosis import Mismatch, diagnose
from gpuagent.timing.integrity.products import Products
from gpuagent.timing.integrity.ring import LinkRing, Ring
from gpuagent.timing.jobs import Job, with_rate, without_rate
from gpuagent.timing.prepared_case import PreparedCase
from gpuagent.timing.sustain import hold, settled_seconds
from gpuagent.workloads import Case, Tuning
from gpuagent.workloads.registry import TENSOR_GEMM, load
from gpuagent.workloads.tensor_gemm import TensorGemm

LOOK_INTERVAL = 1.0


class Passes:
    """Turns a load, until it gives a mismatch or another job arrives."""

    def __init__(self, context: WorkerContext, turning: Ring | Products) -> None:
        self._context, self._turning = context, turning
        self.count, self.wrong_count = 0, 0
        self.mismatches: list[Mismatch] = []
        self._was_shared = self.is_shared = context.sensors.is_shared()
        self._next_look = time.perf_counter() + LOOK_INTERVAL

    def turn(self) -> float:
        seconds = self._turning.turn()
        self.count += 1
        self.wrong_count, self.mismatches = self._turning.mismatches()
        if time.perf_counter() > self._next_look:
            self._context.pulse()
            self.is_shared |= self._context.sensors.is_shared()
            self._next_look = time.perf_counter() + LOOK_INTERVAL
        return seconds

    def must_stop(self) -> bool:
        return self.wrong_count > 0 or (self.is_shared and not self._was_shared)


@dataclass(frozen=True)
class Phase(Job):
    # The cards of a node start the phases of one stage together.
    stage: int = 0
    workers_on_host: int = 1

    @property
    def expected_seconds(self) -> float:
        """Without the duration, since the worker is heard from all through it."""
        return super().expected_seconds - self.duration

    @abstractmethod
    def _prepare(self, context: WorkerContext) -> Ring | Products | Check:
        """A check, if the very first answer failed it."""

    def run(self, context: WorkerContext) -> Result:
        context.workers_on_host = self.workers_on_host
        turning = self._prepare(context)
        if isinstance(turning, Check):
            return self._wrong(turning)
        passes = Passes(context, turning)
        # The first pass compiles, and a ring checks what it wrote only in the second.
        passes.turn()
        fields = {} if passes.wrong_count else self._hold(context, turning, passes)
        method = f"{passes.count} passes over {turning.extent}, compared bit for bit"
        check = Check(method=method, error=passes.wrong_count, tolerance=0)
        seen = {"check": check, "telemetry": context.sensors.read()}
        if passes.wrong_count:
            reason = diagnose(passes.count, passes.wrong_count, passes.mismatches, turning.element)
            return without_rate(self.key, "wrong", reason, **seen)
        return with_rate(self.key, work=turning.work, unit=turning.unit, **fields, **seen)

    def _hold(self, context: WorkerContext, turning: Ring | Products, passes: Passes) -> dict[str, object]:
        context.pulse(READY)
        cores, curve = CoreWatch(context.backend.device), []
        for point in hold(context, passes.turn, self.duration, passes.must_stop):
            curve.append(point)
            rate = float(f"{turning.work / point.seconds:.4g}")
            context.pulse(LoadPoint(rate=rate, **point.model_dump(exclude={"seconds"})))
        is_starved = not passes.wrong_count and cores.saw_shortage(passes.turn)
        is_contended = is_starved or passes.is_shared or context.sensors.is_shared()
        # At its power limit a card's clock swings by a tenth within seconds, and only the mean is steady.
        seconds = statistics.fmean(settled_seconds(curve))
        return {"seconds": [seconds], "flags": ["contended"] if is_contended else []}


class CopyPhase(Phase):
    def _prepare(self, context: WorkerContext) -> Ring:
        return Ring(context, self.case)


class LinkPhase(Phase):
    def _prepare(self, context: WorkerContext) -> Ring:
        return LinkRing(context, self.case)


class FirstTensorKernel(TensorGemm):
    """Under a power limit the library's kernels differ by some percent, and a race picks one by chance."""

    def candidates(self, backend: Backend, case: Case) -> Sequence[Tuning]:
        return super().candidates(backend, case)[:1]


class GemmPhase(Phase):
    def _prepare(self, context: WorkerContext) -> Products | Check:
        workload = FirstTensorKernel() if self.source == TENSOR_GEMM else load(self.source)
        prepared = PreparedCase(context, workload, self.case, self.predicted)
        prepared.warm_up()
        prepared.call_once()
        check = prepared.check()
        return check if check.failed else Products(context, prepared, workload.work(self.case))
