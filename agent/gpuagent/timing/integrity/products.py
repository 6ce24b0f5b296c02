"""One product, over and over. The first is checked on the host, and every later one must equal it."""

import numpy as np

from gpuagent.timing.context import WorkerContext
from gpuagent.timing.integrity.comparer import LoggedMismatch, open_comparer
from gpuagent.timing.integrity.diagnosis import MatrixPosition, Mismatch
from gpuagent.timing.prepared_case import PreparedCase
from gpuagent.timing.sustain import calls_a_batch

# Finding where a stray value belongs is a search of the whole matrix, so the searches have a budget.
MOST_SEARCHED_ELEMENTS = 2**30
EXPLAINED = 256


class Products:
    unit = "flop"

    def __init__(self, context: WorkerContext, prepared: PreparedCase, work: float) -> None:
        """`prepared.answer` is the checked first product."""
        self._stopwatch, self._prepared, self.work = context.stopwatch, prepared, work
        self.element, self._side = prepared.answer.dtype, len(prepared.answer)
        self.extent = f"a {self._side}×{self._side} product"
        self._expected = prepared.answer.view(f"u{self.element.itemsize}").reshape(-1)
        self._first = context.backend.upload(self._expected)
        self._comparer = open_comparer(context.backend, self.element)
        self._calls = calls_a_batch(prepared) if context.backend.limits.is_gpu else 1
        self._compare()

    def turn(self) -> float:
        """Comparisons are queued between a batch's products, so that the card never waits for the host."""
        launches, time_queue = self._prepared.launches, self._stopwatch.time_queue
        if self._calls > 1:
            return time_queue(self._multiply_and_compare, self._calls) / self._calls
        return sum(time_queue(launch) for launch in launches) + time_queue(self._compare)

    def _multiply_and_compare(self) -> None:
        self._prepared.launches[0]()
        self._compare()

    def _compare(self) -> None:
        self._comparer.compare(self._prepared.arrays[-1], self._first, self._expected.size)

    def mismatches(self) -> tuple[int, list[Mismatch]]:
        count, entries = self._comparer.mismatches()
        affordable = min(EXPLAINED, MOST_SEARCHED_ELEMENTS // self._expected.size)
        return count, [self._explain(entry) for entry in entries[:affordable]]

    def _place(self, index: int) -> MatrixPosition:
        return MatrixPosition(0, *divmod(index, self._side))

    def _explain(self, entry: LoggedMismatch) -> Mismatch:
        homes = np.flatnonzero(self._expected == entry.actual)
        # Any 16 bits are found all over a large matrix.
        is_telling = len(homes) and entry.actual and self.element.itemsize > 2
        home = self._place(int(homes[0])) if is_telling else None
        return Mismatch(self._place(entry.index), int(self._expected[entry.index]), entry.actual, home)
