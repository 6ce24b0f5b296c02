"""One step of 2-D heat diffusion: a five-point stencil on an N×N grid whose edge stays at zero."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuagent.backends import Backend, DeviceArray, HostArray
from gpuagent.workloads import Array, Call, Case, Check, Checker, Tuning, ceil_div
from gpuagent.workloads.built_in import OWN_KERNELS, MemoryBound, kernel_source
from gpuagent.workloads.host import map_rows

CX = CY = 0.001
CENTRE = 1 - 2 * CX - 2 * CY
HeatStep = Callable[[DeviceArray, DeviceArray], object]


class ThreadCells(NamedTuple):
    """The cells that one thread of a GPU updates."""

    width: int
    rows: int


def thread_cells(case: Case) -> ThreadCells:
    widest = 16 // case.real.itemsize
    return ThreadCells(width=widest if case.size % widest == 0 else 1, rows=4)


class Heat(MemoryBound):
    name = "heat"
    sizes = (2048, 8192)
    quick_size = 2048
    implementations = OWN_KERNELS | {"cpu": "NumPy"}
    evolves = True
    source = kernel_source("heat")

    def arrays(self, case: Case) -> Sequence[Array]:
        return [Array((case.size, case.size), case.real)] * 2

    def prepare(self, case: Case, *inputs: HostArray) -> None:
        _zero_edge(inputs[0])

    def candidates(self, backend: Backend, case: Case) -> Sequence[Tuning]:
        return [thread_cells(case)._asdict() if backend.limits.is_gpu else {}]

    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        step = self._kernel_step(backend, case, tuning) if self.uses_own_kernel(case) else _numpy_step
        grids = list(arrays)

        def launch(_: range) -> None:
            step(*grids)
            grids.reverse()

        return Call(launch)

    def _kernel_step(self, backend: Backend, case: Case, tuning: Tuning) -> HeatStep:
        n = case.size
        if tuning:
            width, rows = ThreadCells(**tuning)
            kernel = backend.kernel(
                self.source, "diffuse", backend.group_size, case.precision, WIDTH=width, ROWS=rows
            )
            groups = ceil_div(n // width * ceil_div(n, rows), backend.group_size)
        else:
            kernel, groups = backend.kernel(self.source, "diffuse", 1, case.precision), n
        return lambda old, new: kernel(groups, old, new, np.int32(n), case.real.type(CX), case.real.type(CY))

    def checker(self, case: Case, *inputs: HostArray) -> Checker:
        (old,) = inputs

        def check(new: HostArray) -> Check:
            def worst(rows: slice) -> float:
                first, last = rows.start, min(rows.stop, case.size - 2)
                window = old[first : last + 2]
                error = window[:-2, 1:-1] + window[2:, 1:-1]
                error *= CY
                term = window[1:-1, :-2] + window[1:-1, 2:]
                error += np.multiply(term, CX, out=term)
                error += np.multiply(window[1:-1, 1:-1], CENTRE, out=term)
                error -= new[first + 1 : last + 1, 1:-1]
                return float(np.abs(error, out=error).max(initial=0))

            edges = [np.abs(edge).max() for edge in (new[0], new[-1], new[:, 0], new[:, -1])]
            error = float(np.max([*edges, *map_rows(worst, new)]))
            return Check("largest difference from NumPy", error, 16 * case.roundoff)

        return check


def _zero_edge(grid: HostArray) -> None:
    grid[[0, -1]] = grid[:, [0, -1]] = 0


def _numpy_step(old: HostArray, new: HostArray) -> None:
    n = len(old)

    def step(rows: slice) -> None:
        # On the flat grid every operand is contiguous. The edge columns get nonsense, and are zeroed after.
        start, stop = max(rows.start, 1) * n, min(rows.stop, n - 1) * n
        # In place throughout, since a temporary of this size would be fresh pages each time.
        if start < stop:
            flat, out = old.reshape(-1), new.reshape(-1)[start:stop]
            np.add(flat[start - 1 : stop - 1], flat[start + 1 : stop + 1], out=out)
            out *= CX / CY
            out += flat[start - n : stop - n]
            out += flat[start + n : stop + n]
            out *= CY / CENTRE
            out += flat[start:stop]
            out *= CENTRE

    map_rows(step, old)
    _zero_edge(new)
