"""Monte Carlo π: N points drawn, tested and counted on the device."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Literal

import numpy as np

from gpuagent.backends import Backend, DeviceArray, HostArray, UnsupportedError
from gpuagent.system.pool import PROCESS_BYTES, Pool
from gpuagent.system.threads import Cores
from gpuagent.workloads import Array, Call, Case, Check, Checker, Tuning, ceil_div
from gpuagent.workloads.built_in import OWN_KERNELS, BuiltIn, kernel_source
from gpuagent.workloads.pi_reference import KERNEL_STREAM, MAX_POINTS, NUMPY_STREAM, SEED, expected_hits

GROUP_SIZE = 128
# Points whose arrays stay in a core's cache.
NUMPY_BATCH = 2**14
# Cores differ in speed from moment to moment, and the last one to finish sets the time.
TASKS_A_CORE = 16


class Pi(BuiltIn):
    name = "pi"
    sizes = (2**20, 2**24, 2**28, 2**32)
    quick_size = 2**28
    implementations = OWN_KERNELS | {"cpu": "NumPy"}
    measuring_order = 1
    # Sampling for longer does not narrow its spread from run to run.
    burst_limit = 0.03
    source = kernel_source("pi")

    def __init__(self, seed: int = SEED) -> None:
        super().__init__()
        self.seed = seed

    def _points_a_count(self, case: Case) -> int:
        return KERNEL_STREAM * GROUP_SIZE if self.uses_own_kernel(case) else NUMPY_STREAM

    def arrays(self, case: Case) -> Sequence[Array]:
        return [Array((ceil_div(case.size, self._points_a_count(case)),), np.uint32)]

    def scratch_bytes(self, case: Case) -> int:
        """A container may have all of a large host's cores, and little of its memory."""
        processes = min(Cores.count, ceil_div(case.size, NUMPY_STREAM))
        return 0 if self.uses_own_kernel(case) else processes * PROCESS_BYTES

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
        starts = range(0, case.size, NUMPY_STREAM)
        share = ceil_div(len(starts), Cores.count * TASKS_A_CORE)
        stretches = [starts[first : first + share] for first in range(0, len(starts), share)]
        counts = Pool.map(partial(_count_streams, case, self.seed), stretches, Cores.count)
        return list(chain.from_iterable(counts))

    def checker(self, case: Case, *inputs: HostArray) -> Checker:
        generator: Literal["kernel", "numpy"] = "kernel" if self.uses_own_kernel(case) else "numpy"
        expected = expected_hits(generator, case.precision, case.size, self.seed)
        return lambda counts: Check("exact hit count", int(counts.sum(dtype=np.uint64)) - expected, 0)


def _count_streams(case: Case, seed: int, starts: range) -> list[int]:
    """The hits of each stream that begins at one of these points."""
    real, integer = case.real, np.dtype(f"i{case.real.itemsize}")
    radius_squared = real.type(np.iinfo(integer).min) ** 2
    # Made once, since the allocator would give the pages of temporaries back after each batch.
    room = np.empty(2 * NUMPY_BATCH, real)

    def count(first: int) -> int:
        bits = np.random.SFC64([seed, first // NUMPY_STREAM])
        hits, stop = 0, min(first + NUMPY_STREAM, case.size)
        for start in range(first, stop, NUMPY_BATCH):
            words = min(NUMPY_BATCH, stop - start) * integer.itemsize // 4
            coordinates = bits.random_raw(words).view(integer)
            squares = room[: len(coordinates)]
            squares[:] = coordinates
            squares *= squares
            hits += int(np.count_nonzero(squares[0::2] + squares[1::2] < radius_squared))
        return hits

    return [count(first) for first in starts]
