"""Patterns that go round the device's memory, or round its link to the host."""

from collections import deque
from collections.abc import Iterable
from functools import partial

from gpuagent.backends import DeviceArray, UnsupportedError
from gpuagent.timing.context import WorkerContext
from gpuagent.timing.integrity.comparer import MIXER, LoggedMismatch, open_comparer
from gpuagent.timing.integrity.diagnosis import MatrixPosition, Mismatch
from gpuagent.timing.pacing import has_watchdog
from gpuagent.units import format_si
from gpuagent.workloads import Case

SIDE = 256
MIB = 2**20
LARGEST_BUFFER = 1024 * MIB
# Copied in 0.13 s at 1 GB/s, which is a tenth of the slowest card's bandwidth.
WATCHDOG_BUFFER = 64 * MIB
FEWEST_BUFFERS = 8
# Memory shared with the host is the host's to test; this much is well past any cache.
SHARED_MEMORY = 1024 * MIB
# Its buffers are large enough to fill the fastest link.
LINK_MEMORY = 256 * MIB


class Ring:
    """Buffers over most of free memory, each with a pattern of its own, and a spare.

    A pass copies each pattern into the buffer that the last one left. No buffer is ever written with
    what it already holds, so a lost write shows too.
    """

    unit = "byte"

    def __init__(self, context: WorkerContext, case: Case) -> None:
        self._backend, self._stopwatch, self.element = context.backend, context.stopwatch, case.real
        context.require_precision(case.precision)
        self._comparer = open_comparer(self._backend, self.element)
        room = self._room(context)
        self._drains = has_watchdog(self._backend.device)
        largest = WATCHDOG_BUFFER if self._drains else LARGEST_BUFFER
        size = min(room // FEWEST_BUFFERS, self._backend.limits.allocation, largest)
        if size < MIB:
            raise UnsupportedError(f"only {format_si(room, 'B')} of the device's memory is free")
        size -= size % MIB
        self._length = size // self.element.itemsize
        self._buffers = deque(self._backend.empty((self._length,), self.element) for _ in range(room // size))
        self._patterns = len(self._buffers) - 1
        self.extent = format_si(self._patterns * size, "B")
        # Each is read once and written once.
        self.work = 2.0 * self._patterns * size
        for pattern in range(self._patterns):
            fill = partial(
                self._comparer.fill, self._buffers[pattern + 1], self._length, self._origin(pattern)
            )
            fill()
            self._backend.finish()
        self._stopwatch.cross_check(fill)

    def _room(self, context: WorkerContext) -> int:
        room = context.device_room()
        return min(room, SHARED_MEMORY) if self._backend.limits.shares_host_memory else room

    def _origin(self, pattern: int) -> int:
        # The odd stride makes the lowest bit of a cell differ from one pattern to the next.
        return pattern * (self._length + 1)

    def turn(self) -> float:
        """Afterwards the spare is first again, followed by the patterns in their order."""
        patterns = range(self._patterns)
        if self._drains:
            return sum(self._stopwatch.time_queue(partial(self._advance, [pattern])) for pattern in patterns)
        return self._stopwatch.time_queue(partial(self._advance, patterns))

    def _advance(self, patterns: Iterable[int]) -> None:
        for pattern in patterns:
            self._move(pattern, source=self._buffers[1], spare=self._buffers[0])
            self._buffers.rotate(-1)

    def _move(self, pattern: int, source: DeviceArray, spare: DeviceArray) -> None:
        self._comparer.copy_checked(source, spare, self._length, self._origin(pattern), pattern)

    def mismatches(self) -> tuple[int, list[Mismatch]]:
        count, entries = self._comparer.mismatches()
        return count, [self._explain(entry) for entry in entries]

    def _place(self, pattern: int, index: int) -> MatrixPosition:
        matrix, rest = divmod(pattern * self._length + index, SIDE * SIDE)
        return MatrixPosition(matrix, *divmod(rest, SIDE))

    def _explain(self, entry: LoggedMismatch) -> Mismatch:
        modulus = 256**self.element.itemsize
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


class LinkRing(Ring):
    """Each pattern reaches the spare by way of the host's memory."""

    def __init__(self, context: WorkerContext, case: Case) -> None:
        super().__init__(context, case)
        self._staging = self._backend.pinned((self._length,), self.element)
        self.extent += " sent to the host and back"

    def _room(self, context: WorkerContext) -> int:
        return min(super()._room(context), LINK_MEMORY)

    def _move(self, pattern: int, source: DeviceArray, spare: DeviceArray) -> None:
        self._backend.read(self._staging, source)
        self._backend.write(spare, self._staging)
        # This checks what came back. Its copy goes to the next spare.
        super()._move(pattern, source=spare, spare=source)
