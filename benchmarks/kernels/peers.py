"""The peers, written as workloads, so that they get the agent's inputs, timing and checks."""

import ctypes
import math
import re
import subprocess
from collections.abc import Sequence

import cupy
import numpy as np
import pyopencl as cl
from pyopencl.array import Array as ClArray

from gpuagent.backends import Backend, DeviceArray, HostArray, Launch, QueuedWork
from gpuagent.backends.opencl import OpenCl
from gpuagent.definitions import Precision
from gpuagent.report import Check
from gpuagent.workloads import Array, Call, Case, Checker, Tuning, Workload
from gpuagent.workloads.fft import Fft
from gpuagent.workloads.gemm import Gemm
from gpuagent.workloads.heat import CX, CY, Heat
from gpuagent.workloads.memory import Copy
from gpuagent.workloads.pi import Pi


class BracketedOpenCl(OpenCl):
    """Times between two markers, since a library's events cover only the last of its kernels."""

    @property
    def queue(self) -> cl.CommandQueue:
        return self._queue

    def timed(self, launch: Launch) -> QueuedWork:
        def bracketed() -> None:
            self._events.append(cl.enqueue_marker(self._queue))
            launch()
            self._events.append(cl.enqueue_marker(self._queue))

        return super().timed(bracketed)


class Untuned(Workload):
    def candidates(self, backend: Backend, case: Case) -> Sequence[Tuning]:
        return [{}]


class ClBlast(Untuned, Gemm):
    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        assert isinstance(backend, BracketedOpenCl)
        library = ctypes.CDLL("libclblast.so.1")
        gemm = library.CLBlastDgemm if case.precision == "fp64" else library.CLBlastSgemm
        real, n = np.ctypeslib.as_ctypes_type(case.real), ctypes.c_size_t(case.size)
        a, b, c = ((ctypes.c_void_p(array.int_ptr), ctypes.c_size_t(0), n) for array in arrays)
        queue = ctypes.c_void_p(backend.queue.int_ptr)
        row_major, as_is = 101, 111

        def launch(_: range) -> None:
            if status := gemm(
                row_major, as_is, as_is, n, n, n, real(1), *a, *b, real(0), *c, ctypes.byref(queue), None
            ):
                raise RuntimeError(f"CLBlast returned {status}")

        return Call(launch)


class VkFft(Untuned, Fft):
    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        from pyvkfft.opencl import VkFFTApp

        assert isinstance(backend, BracketedOpenCl)
        shape, dtype = self.arrays(case)[0]
        source, target = (ClArray(backend.queue, shape, np.dtype(dtype), data=array) for array in arrays)
        app = VkFFTApp(shape, dtype, backend.queue, ndim=2, inplace=False, norm=0)
        return Call(lambda _: app.fft(source, target))


class PlausiblePi(Untuned, Pi):
    """Other generators give other counts, so these are held only to six standard deviations."""

    def arrays(self, case: Case) -> Sequence[Array]:
        return [Array((1,), np.uint64)]

    def checker(self, case: Case, *inputs: HostArray) -> Checker:
        share = math.pi / 4
        tolerance = 6 * math.sqrt(case.size * share * (1 - share))
        return lambda hits: Check(
            method="near π", error=abs(int(hits[0]) - case.size * share), tolerance=tolerance
        )


CURAND_KERNEL = """
#include <curand_kernel.h>
extern "C" __global__ void count(unsigned long long *total, int points) {
    curandStateXORWOW_t state;
    curand_init(0x9e3779b97f4a7c15ull * (blockIdx.x * blockDim.x + threadIdx.x + 1), 0, 0, &state);
    unsigned hits = 0;
    #pragma unroll 20
    for (int i = 0; i < points; i++) {
        const auto x = UNIFORM(&state), y = UNIFORM(&state);
        hits += x * x + y * y < 1;
    }
    for (int step = 16; step; step /= 2) hits += __shfl_down_sync(~0u, hits, step);
    if (threadIdx.x % 32 == 0) atomicAdd(total, hits);
}
"""


class FusedCurand(PlausiblePi):
    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        uniform = "curand_uniform_double" if case.precision == "fp64" else "curand_uniform"
        kernel = cupy.RawKernel(f"#define UNIFORM {uniform}\n{CURAND_KERNEL}", "count", backend="nvcc")
        threads = min(case.size // 1024, 2**20)

        def launch(_: range) -> None:
            arrays[0].fill(0)
            kernel((threads // 256,), (256,), (arrays[0], np.int32(case.size // threads)))

        return Call(launch)


class ArrayStylePi(PlausiblePi):
    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        generator, pool = cupy.random.RandomState(1), cupy.cuda.MemoryPool()

        def launch(_: range) -> None:
            with cupy.cuda.using_allocator(pool.malloc):
                x, y = (generator.random_sample(case.size, dtype=case.real) for _ in range(2))
                arrays[0][0] = cupy.count_nonzero(x * x + y * y < 1)

        return Call(launch)


class ArrayStyleHeat(Heat):
    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        (old, new), pool = arrays, cupy.cuda.MemoryPool()
        new.fill(0)

        def launch(_: range) -> None:
            with cupy.cuda.using_allocator(pool.malloc):
                here = old[1:-1, 1:-1]
                across, down = old[1:-1, :-2] + old[1:-1, 2:], old[:-2, 1:-1] + old[2:, 1:-1]
                new[1:-1, 1:-1] = here + CX * (across - 2 * here) + CY * (down - 2 * here)

        return Call(launch)


class DriverCopy(Copy):
    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        source, target = arrays
        return Call(lambda _: target.data.copy_from_device_async(source.data, source.nbytes))


def clpeak_rate(precision: Precision) -> float:
    """The best of clpeak's vector widths, on the first device of NVIDIA's platform."""
    # Its loader may list the platforms in another order than PyOpenCL's. Without a device it only names them.
    names = re.findall(r"Platform: (.*)", subprocess.check_output(["clpeak", "-d", "99"], text=True))
    platform = names.index("NVIDIA CUDA")
    test = "--compute-dp" if precision == "fp64" else "--compute-sp"
    output = subprocess.check_output(["clpeak", "-p", str(platform), "-d", "0", test], text=True)
    return max(map(float, re.findall(r"(?:float|double)\d* +: ([\d.]+)", output))) * 1e9
