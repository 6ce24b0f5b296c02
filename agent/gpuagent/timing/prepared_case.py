"""One case set up on a device: its data, its tuned call, and the ways to time and check it."""

import math
import statistics
import time
from functools import partial

from gpuagent.backends import DeviceArray, Launch, UnsupportedError
from gpuagent.report import Check
from gpuagent.timing import pacing
from gpuagent.timing.context import WorkerContext
from gpuagent.timing.stopping import StoppingRule
from gpuagent.workloads import Array, Call, Case, Tuning, Workload
from gpuagent.workloads.host import fill_random

INPUT_SEED = 2718
# An idle card takes this long under load to raise its clocks.
WAKE_TIME = 0.2
WARM_TIME = 0.005
# A short call can have two typical times, by where its groups land, and a median would jump between them.
SHORT_CALL = 1e-3
CALLS_A_SAMPLE = 4
# A card's real clock wanders by about 1% over this time, and a few short calls would see one level of it.
CLOCK_WANDER = 0.1
# Smaller cases vary more than that from one process to the next, however long they are sampled.
CLOCK_BOUND_SIZE = 2048
SMALL_CASE_SAMPLES = 40
RACE_SLICE = 0.04
RACE_TIME = 0.005
RACE_SAMPLES = 15
# A candidate whose first calls all take this many times the best one's time gets no more.
HOPELESS = 1.1
END_TO_END_TIME = 0.02
END_TO_END_SAMPLES = 5
# Bytes that take about END_TO_END_TIME to move between ordinary memory and the fastest cards.
LARGE_TRANSFER = 2**27


class PreparedCase:
    def __init__(
        self,
        context: WorkerContext,
        workload: Workload,
        case: Case,
        predicted: float | None,
        seed: int = INPUT_SEED,
    ) -> None:
        self._context, self._workload, self._case = context, workload, case
        self._backend, self._stopwatch = context.backend, context.stopwatch
        self._predicted = predicted or 0
        context.require_precision(case.precision)
        candidates = workload.candidates(self._backend, case)
        if predicted is None and pacing.has_watchdog(self._backend.device):
            raise UnsupportedError("no smaller size ran, so it might outlast a display's watchdog")
        self._fill_host(seed)
        self._upload()
        self._best_candidate = math.inf
        self.tuning = context.tuner.choose(
            candidates, (workload.source, case), self._race, context.sensors.is_shared
        )
        self._checker = workload.checker(case, *self._inputs)
        if self._best_candidate < math.inf:
            context.leave_power_cap()
        self._rebind()

    def _fill_host(self, seed: int) -> None:
        workload, case = self._workload, self._case
        shapes = [Array.of(*each) for each in workload.arrays(case)]
        sizes = [shape.bytes for shape in shapes]
        on_host = max(sum(sizes[:-1]), sizes[-1]) if workload.checker_drops_inputs else sum(sizes)
        self._moves_much = self._backend.runs_kernels and sum(sizes) >= LARGE_TRANSFER
        self._context.require_room(shapes, workload.scratch_bytes(case), on_host)
        *self._inputs, self.answer = self._context.host_arrays(
            shapes, overlap_last=workload.checker_drops_inputs
        )
        for index, array in enumerate(self._inputs):
            fill_random(array, seed, index)
        workload.prepare(case, *self._inputs)

    def _upload(self) -> None:
        start = time.perf_counter()
        on_host = [*self._inputs, self.answer]
        self.arrays: list[DeviceArray] = [self._backend.empty(each.shape, each.dtype) for each in on_host]
        if self._moves_much:
            # OpenCL allocates at a buffer's first use, and a CPU at each page's. A kernel does that on all
            # cores, where a copy would use one.
            for array, source in zip(self.arrays, on_host, strict=True):
                self._stopwatch.poison(array, 1 if self._backend.limits.is_gpu else source.nbytes)
        self._write_inputs()
        self._upload_seconds = time.perf_counter() - start

    def _write_inputs(self) -> None:
        for target, source in zip(self.arrays, self._inputs, strict=False):
            self._backend.write(target, source)
        self._backend.finish()

    def _bind(self, tuning: Tuning) -> Call:
        return self._workload.bind(self._backend, self._case, tuning, *self.arrays)

    def _race(self, tuning: Tuning) -> float:
        """A candidate's time for the whole call, from a slice that is short even if it is slow."""
        self._context.pulse()
        call = self._bind(tuning)
        count = math.ceil(call.parts * RACE_SLICE / max(self._predicted, RACE_SLICE))
        if not call.has_alike_parts:
            count = call.parts
        is_long = self._predicted * count / call.parts > 2 * RACE_SLICE
        if is_long and pacing.has_watchdog(self._backend.device):
            return math.inf
        launch = partial(call.launch, range(count))
        self._warm(launch)
        scale = call.parts / count
        samples = [self._stopwatch.time(launch)]
        while len(samples) < 3 or (len(samples) < RACE_SAMPLES and sum(samples) < RACE_TIME):
            is_long_enough = len(samples) >= 3 or sum(samples) >= RACE_SLICE / 3
            if is_long_enough and min(samples) * scale > HOPELESS * self._best_candidate:
                break
            samples.append(self._stopwatch.time(launch))
        seconds = statistics.median(samples) * scale
        self._best_candidate = min(self._best_candidate, seconds)
        return seconds

    def _warm(self, launch: Launch) -> None:
        """The first launch also loads code and makes handles."""
        self._stopwatch.cross_check(launch)
        is_awake = self._context.is_awake or self._context.has_top_clock()
        deadline = time.perf_counter() + (WARM_TIME if is_awake else WAKE_TIME)
        last_start = deadline - min(self._predicted, WAKE_TIME / 2)
        while self._backend.limits.is_gpu and time.perf_counter() < last_start:
            self._stopwatch.time_both(launch)
        self._context.is_awake = True

    def warm_up(self) -> None:
        self._warm(self.launches[0])
        self._stopwatch.require_real_wait(self.launches[0], self.arrays[-1])
        # What is checked later was written by the timed calls.
        if not self._workload.evolves:
            self.poison()

    def poison(self) -> None:
        self._stopwatch.poison(self.arrays[-1], self.answer.nbytes)
        self._call.poison()

    def sample(self) -> float:
        return sum(
            self._stopwatch.time(launch, cold=index == 0) for index, launch in enumerate(self.launches)
        )

    def burst(self) -> StoppingRule:
        limit = self._workload.burst_limit
        rule, calls = StoppingRule(limit), 1
        self.add_sample(rule)
        if self._backend.limits.is_gpu and rule.samples[0] < SHORT_CALL:
            calls = CALLS_A_SAMPLE
            if self._case.size >= CLOCK_BOUND_SIZE:
                rule = StoppingRule(limit, shortest=CLOCK_WANDER)
            else:
                rule = StoppingRule(limit, most_samples=SMALL_CASE_SAMPLES)
        while not rule.done:
            self.add_sample(rule, calls)
        return rule

    def add_sample(self, rule: StoppingRule, calls: int = 1) -> None:
        start = time.perf_counter()
        rule.add(statistics.fmean(self.sample() for _ in range(calls)), time.perf_counter() - start)

    def call_once(self) -> None:
        for launch in self.launches:
            launch()
            self._backend.finish()

    def check(self) -> Check:
        if self._workload.evolves:
            self._write_inputs()
            self.poison()
            self._rebind()
            self.call_once()
        self._call.collect()
        self._download()
        return self._checker(self.answer)

    def _rebind(self) -> None:
        self._call = self._bind(self.tuning)
        pieces = pacing.split(self._call.parts, self._predicted, self._backend.device)
        self.launches: list[Launch] = [partial(self._call.launch, parts) for parts in pieces]

    def _download(self) -> None:
        start = time.perf_counter()
        self._backend.read(self.answer, self.arrays[-1])
        self._backend.finish()
        self._download_seconds = time.perf_counter() - start

    def end_to_end(self, call_seconds: float) -> float:
        """Allocate, upload, compute and download, on the host's clock and with ordinary host memory."""
        is_long = call_seconds >= END_TO_END_TIME
        if self._moves_much or is_long:
            # There is time for one sample, whose transfers were already made for the burst and its check.
            # Beside a long call, the cost of launching it is nothing.
            computing = call_seconds if is_long else self._time_call()
            return self._upload_seconds + computing + self._download_seconds
        samples: list[float] = []
        while len(samples) < END_TO_END_SAMPLES and sum(samples) < END_TO_END_TIME:
            del self.arrays, self.launches, self._call
            self._upload()
            self._rebind()
            computing = self._time_call()
            self._download()
            samples.append(self._upload_seconds + computing + self._download_seconds)
        return statistics.median(samples)

    def _time_call(self) -> float:
        start = time.perf_counter()
        self.call_once()
        return time.perf_counter() - start
