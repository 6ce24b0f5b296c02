"""The two phases of the check, as jobs for a worker."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from gpuagent.backends import Backend, DeviceArray, Kernel, UnsupportedError
from gpuagent.report import Check, Result, format_si
from gpuagent.timing.context import WorkerContext
from gpuagent.timing.integrity.diagnosis import MatrixPosition, Mismatch, diagnose
from gpuagent.timing.jobs import Job, with_rate, without_rate
from gpuagent.timing.pacing import has_watchdog
from gpuagent.workloads import Case

SOURCE = files(__package__).joinpath("kernels.cl").read_text("utf-8")
MIXER = 0x9E3779B97F4A7C15
LOG_LENGTH = 4096
# Finding where a product's stray value belongs is a search of the whole matrix.
EXPLAINED_PRODUCTS = 256
SIDE = 256
MIB = 2**20
LARGEST_BUFFER = 1024 * MIB
# Copied in 0.13 s at 1 GB/s, which is a tenth of the slowest card's bandwidth.
WATCHDOG_BUFFER = 64 * MIB
FEWEST_BUFFERS = 8
FEWEST_PASSES = 2
# Memory shared with the host is the host's to test; this much is well past any cache.
SHARED_MEMORY = 1024 * MIB


@dataclass(frozen=True)
class LoggedMismatch:
    tag: int
    index: int
    actual: int


class Comparer:
    """The kernels, and the log in which they note mismatches."""

    def __init__(self, backend: Backend, case: Case) -> None:
        self._backend, self._case = backend, case
        self.group_size = backend.group_size
        self.log = backend.upload(np.zeros(1 + 3 * LOG_LENGTH, np.uint64))

    def kernel(self, name: str) -> Kernel:
        defines = {"MIXER": hex(MIXER), "LOG_LENGTH": LOG_LENGTH}
        return self._backend.kernel(SOURCE, name, self.group_size, self._case.precision, **defines)

    def mismatches(self) -> tuple[int, list[LoggedMismatch]]:
        log = self._backend.download(self.log, (1 + 3 * LOG_LENGTH,), np.uint64)
        count = int(log[0])
        return count, [LoggedMismatch(*row) for row in log[1:].reshape(-1, 3)[:count].tolist()]


class Ring:
    """Buffers over most of free memory, each with a pattern of its own, and a spare.

    A pass copies each pattern into the buffer that the last one left. No buffer is ever written with
    what it already holds, so a lost write shows too.
    """

    def __init__(self, context: WorkerContext, case: Case) -> None:
        self._backend, self._real = context.backend, case.real
        self._comparer = Comparer(self._backend, case)
        limits = self._backend.limits
        room = (
            min(context.device_room(), SHARED_MEMORY) if limits.shares_host_memory else context.device_room()
        )
        self._drains = has_watchdog(self._backend.device)
        largest = WATCHDOG_BUFFER if self._drains else LARGEST_BUFFER
        size = min(room // FEWEST_BUFFERS, limits.allocation, largest)
        if size < MIB:
            raise UnsupportedError(f"only {format_si(room, 'B')} of the device's memory is free")
        size -= size % MIB
        self._length, self._groups = size // self._real.itemsize, size // 16 // self._comparer.group_size
        self._buffers = deque(self._backend.empty((self._length,), self._real) for _ in range(room // size))
        self._patterns = len(self._buffers) - 1
        self.bytes = self._patterns * size
        self._copy, fill = self._comparer.kernel("copy_checked"), self._comparer.kernel("fill")
        for pattern in range(self._patterns):
            fill(self._groups, self._buffers[pattern + 1], np.uint64(self._origin(pattern)))
            self._backend.finish()

    def _origin(self, pattern: int) -> int:
        # The odd stride makes the lowest bit of a cell differ from one pattern to the next.
        return pattern * (self._length + 1)

    def turn(self) -> tuple[int, list[Mismatch]]:
        for pattern in range(self._patterns):
            spare, source = self._buffers[0], self._buffers[1]
            origin = np.uint64(self._origin(pattern))
            self._copy(self._groups, source, spare, origin, np.uint32(pattern), self._comparer.log)
            self._buffers.rotate(-1)
            if self._drains:
                self._backend.finish()
        # The spare is now first, followed by the patterns in their order.
        count, entries = self._comparer.mismatches()
        return count, [self._explain(entry) for entry in entries]

    def _place(self, pattern: int, index: int) -> MatrixPosition:
        matrix, rest = divmod(pattern * self._length + index, SIDE * SIDE)
        return MatrixPosition(matrix, *divmod(rest, SIDE))

    def _explain(self, entry: LoggedMismatch) -> Mismatch:
        modulus = 256**self._real.itemsize
        expected = (self._origin(entry.tag) + entry.index) * MIXER % modulus
        # The mixer is odd, so it can be undone. In fp32 the numbers wrap round, and the nearest is taken.
        number = entry.actual * pow(MIXER, -1, modulus) % modulus
        number += round((self._origin(entry.tag) + entry.index - number) / modulus) * modulus
        pattern, index = divmod(number, self._length + 1)
        # Almost any 32 bits belong somewhere in a large memory, so there only a neighbour is believed.
        reach = self._patterns if modulus > 2**32 else 1
        is_near = abs(pattern - entry.tag) <= reach
        is_known = is_near and 0 <= pattern < self._patterns and index < self._length
        home = self._place(pattern, index) if is_known and entry.actual else None
        return Mismatch(self._place(entry.tag, entry.index), expected, entry.actual, home)


class Phase(Job):
    def _verdict(
        self,
        context: WorkerContext,
        turn: Callable[[], tuple[int, list[Mismatch]]],
        compared: int,
        extent: str,
    ) -> Result:
        """Repeat `turn` until the time is up, it finds a mismatch, or another job arrives."""
        start, passes, count = time.perf_counter(), 0, 0
        was_shared, next_look = context.sensors.is_shared(), start + 1
        has_newcomer = False
        while not count:
            is_due = has_newcomer or time.perf_counter() - start >= self.duration
            if is_due and passes >= FEWEST_PASSES:
                break
            count, mismatches = turn()
            passes += 1
            if time.perf_counter() > next_look:
                has_newcomer = context.sensors.is_shared() and not was_shared
                next_look = time.perf_counter() + 1
        seconds = (time.perf_counter() - start) / passes
        method = f"{passes} passes over {extent}, compared bit for bit"
        seen = {"check": Check(method=method, error=count, tolerance=0), "telemetry": context.sensors.read()}
        if count:
            return without_rate(
                self.key, "wrong", diagnose(passes, count, mismatches, self.case.real), **seen
            )
        flags = ["contended"] if context.sensors.is_shared() else []
        return with_rate(self.key, work=compared, unit="byte", seconds=[seconds], flags=flags, **seen)


class CopyPhase(Phase):
    def run(self, context: WorkerContext) -> Result:
        context.require_precision(self.key.precision)
        ring = Ring(context, self.case)
        return self._verdict(context, ring.turn, ring.bytes, format_si(ring.bytes, "B"))


class GemmPhase(Phase):
    """The first product is checked on the host, and every later one must equal it."""

    def run(self, context: WorkerContext) -> Result:
        backend, case = context.backend, self.case
        prepared = self._warm_case(context)
        prepared.call_once()
        check = prepared.check()
        if check.failed:
            return self._wrong(check)
        expected = prepared.answer.view(f"u{case.real.itemsize}").reshape(-1)
        first: DeviceArray = backend.upload(expected)
        comparer = Comparer(backend, case)
        compare = comparer.kernel("compare")

        def place(index: int) -> MatrixPosition:
            return MatrixPosition(0, *divmod(index, case.size))

        def explain(entry: LoggedMismatch) -> Mismatch:
            homes = np.flatnonzero(expected == entry.actual)
            home = place(int(homes[0])) if len(homes) and entry.actual else None
            return Mismatch(place(entry.index), int(expected[entry.index]), entry.actual, home)

        def turn() -> tuple[int, list[Mismatch]]:
            prepared.call_once()
            compare(expected.size // comparer.group_size, prepared.arrays[-1], first, comparer.log)
            count, entries = comparer.mismatches()
            return count, [explain(entry) for entry in entries[:EXPLAINED_PRODUCTS]]

        return self._verdict(context, turn, expected.nbytes, f"a {case.size}×{case.size} product")
