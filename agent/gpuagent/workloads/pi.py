"""Monte Carlo π: N points drawn, tested and counted on the device."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gpuagent.backends import Backend, DeviceArray, HostArray, UnsupportedError
from gpuagent.workloads import Array, Call, Case, Check, Checker, Tuning, ceil_div
from gpuagent.workloads.built_in import OWN_KERNELS, BuiltIn, kernel_source
from gpuagent.workloads.host import map_blocks
from gpuagent.workloads.pi_reference import KERNEL_STREAM, MAX_POINTS, NUMPY_STREAM, SEED, expected_hits

GROUP_SIZE = 128
NUMPY_BATCH = 2**15


class Pi(BuiltIn):
    name = "pi"
    sizes = (2**20, 2**24, 2**28, 2**32)
    quick_size = 2**28
    implementations = OWN_KERNELS | {"cpu": "NumPy"}
    measuring_order = 1
    source = kernel_source("pi")

    def __init__(self, seed: int = SEED) -> None:
        super().__init__()
        self.seed = seed

    def _points_a_count(self, case: Case) -> int:
        return KERNEL_STREAM * GROUP_SIZE if self.uses_own_kernel(case) else NUMPY_STREAM

    def arrays(self, case: Case) -> Sequence[Array]:
        return [Array((ceil_div(case.size, self._points_a_count(case)),), np.uint32)]

    def candidates(self, backend: Backend, case: Case) -> Sequence[Tuning]:
        if case.size > MAX_POINTS:
            raise UnsupportedError(f"the exact count is known up to {MAX_POINTS} points")
        lacks_threads = self.uses_own_kernel(case) and backend.limits.group_size < GROUP_SIZE
        return [] if lacks_threads else [{}]

    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        (counts,) = arrays
        if not self.uses_own_kernel(case):
            return Call(lambda _: np.copyto(counts, np.array(self._count_with_numpy(case), np.uint32)))
        kernel = backend.kernel(self.source, "count_hits", GROUP_SIZE, case.precision, STREAM=KERNEL_STREAM)
        points, seed = np.uint64(case.size), np.uint32(self.seed)
        return Call(
            lambda part: kernel(len(part), counts, points, seed, np.uint32(part.start)),
            parts=ceil_div(case.size, self._points_a_count(case)),
        )

    def _count_with_numpy(self, case: Case) -> list[int]:
        integer = np.dtype(f"i{case.real.itemsize}")
        radius_squared = case.real.type(np.iinfo(integer).min) ** 2

        def count(stream: slice) -> int:
            bits = np.random.SFC64([self.seed, stream.start // NUMPY_STREAM])
            hits = 0
            for start in range(stream.start, stream.stop, NUMPY_BATCH):
                words = min(NUMPY_BATCH, stream.stop - start) * integer.itemsize // 4
                squares = bits.random_raw(words).view(integer).astype(case.real)
                squares *= squares
                hits += int(np.count_nonzero(squares[0::2] + squares[1::2] < radius_squared))
            return hits

        return map_blocks(count, case.size, NUMPY_STREAM)

    def checker(self, case: Case, *inputs: HostArray) -> Checker:
        generator: Literal["kernel", "numpy"] = "kernel" if self.uses_own_kernel(case) else "numpy"
        expected = expected_hits(generator, case.precision, case.size, self.seed)
        return lambda counts: Check("exact hit count", int(counts.sum(dtype=np.uint64)) - expected, 0)
