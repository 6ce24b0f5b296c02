"""Runs every kernel on Oclgrind's simulated device, and prints how many ran."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl

from gpuagent.backends.opencl import OpenCl
from gpuagent.definitions import PRECISIONS
from gpuagent.devices import LocalDevice
from gpuagent.devices.telemetry import Sensors
from gpuagent.report import Device
from gpuagent.timing import stopwatch
from gpuagent.timing.context import WorkerContext
from gpuagent.timing.integrity.comparer import Comparer
from gpuagent.workloads import Case
from gpuagent.workloads.fft_plan import FftPlan, plans
from gpuagent.workloads.gemm import CPU_TILES, GPU_TILES
from gpuagent.workloads.heat import thread_cells
from gpuagent.workloads.registry import BUILT_IN
from tests.measure.cases import check_once, pinned_to


def attempts(limits, precision):
    real_bytes = PRECISIONS[precision].bytes
    for tile in GPU_TILES[precision] + CPU_TILES[precision]:
        if tile.fits(limits, real_bytes):
            # Two steps through k, the first of them partial, with aligned rows and with others.
            for size in (tile.depth + tile.width, tile.depth + 1)[: 1 if tile.tile_n > 64 else 2]:
                yield pinned_to(BUILT_IN["gemm"], tile), size
    yield pinned_to(BUILT_IN["gemm"], GPU_TILES[precision][-1]), 37
    for plan in (
        *plans(32, 2 * real_bytes, limits),
        FftPlan(8, 8, 4, 2),
        FftPlan(32, 4, 4, 4),
        FftPlan(4, 2, 8, 8),
    ):
        yield pinned_to(BUILT_IN["fft"], plan), 32
    # Odd radices, idle threads, lanes past the edge, and rows in pieces.
    for plan, size in ((FftPlan(8, 8, 4, 3), 21), (FftPlan(8, 8, 4, 5, 2), 30), (FftPlan(8, 8, 4, 2, 3), 18)):
        yield pinned_to(BUILT_IN["fft"], plan), size
    yield from ((BUILT_IN["pi"], 2051), (BUILT_IN["heat"], 7), (BUILT_IN["copy"], 9))
    for size in (12, 7):
        yield pinned_to(BUILT_IN["heat"], thread_cells(Case(precision, size, "opencl"))), size


def run_diagnostics(context, precision):
    backend, case = context.backend, Case(precision, 1, "opencl")
    comparer, length = Comparer(backend, case.real), 16 * backend.group_size // case.real.itemsize
    first, second = (backend.empty((length,), case.real) for _ in range(2))
    comparer.fill(first, length, origin=7)
    comparer.copy_checked(first, second, length, origin=7, tag=0)
    comparer.compare(second, first, length)
    assert comparer.mismatches() == (0, [])
    backend.kernel(stopwatch.SOURCE, "evict", backend.group_size)(1, first)
    backend.kernel(stopwatch.SOURCE, "hold", 1)(1, first, np.uint32(3))
    backend.finish()


def main(compute_capability, precision, folder):
    assert cl.get_platforms()[0].name == "Oclgrind"
    device = Device(id="simulated", kind="gpu", name="Oclgrind", compute_capability=compute_capability)
    backend = OpenCl("0:0", device)
    limits = backend.limits
    # A stopwatch for a GPU would spend minutes clearing a simulated cache.
    backend.limits = replace(limits, is_gpu=False)
    context = WorkerContext(backend, Sensors(LocalDevice(device, {})), folder)
    runs = list(attempts(limits, precision))
    for workload, size in runs:
        check = check_once(context, workload, precision, size)
        assert check.error <= check.tolerance, (workload.candidates(backend, None), size)
    # Local memory so small that a complex number crosses it in slices.
    backend.limits = replace(backend.limits, local_memory=1024)
    check = check_once(context, pinned_to(BUILT_IN["fft"], FftPlan(8, 8, 8)), precision, 16)
    assert check.error <= check.tolerance
    run_diagnostics(context, precision)
    print(len(runs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as state:
        main(*sys.argv[1:], Path(state))
