"""The arithmetic peak: chains of multiply-adds in registers, from N random seeds."""

from collections.abc import Sequence
from decimal import Decimal
from functools import cache

import numpy as np

from gpuagent.backends import Backend, DeviceArray, HostArray
from gpuagent.definitions import FMAS_A_SEED
from gpuagent.system.threads import map_blocks
from gpuagent.workloads import Array, Call, Case, Check, Checker, Tuning, ceil_div
from gpuagent.workloads.built_in import OWN_KERNELS, BuiltIn, kernel_source
from gpuagent.workloads.host import BLOCK_ELEMENTS

PAIRS = 8
STEPS = FMAS_A_SEED // (2 * PAIRS)
ANGLE = Decimal(1) / 64
GROUP_SIZE = 128
# Long stretches without a branch keep a GPU's loop under 1% of its instructions.
GPU_UNROLLED = 32
CPU_REGISTER_BYTES = (32, 64)
# The seeds are padded to whole groups of the widest vectors, so that the kernel needs no bounds check.
PADDING = GROUP_SIZE * 16


class Fma(BuiltIn):
    name = "fma"
    sizes = (2**14, 2**19, 2**23)
    largest_cpu_size = 2**19
    implementations = OWN_KERNELS
    has_end_to_end = False
    burst_limit = 0.03
    measuring_order = 1
    source = kernel_source("fma")

    def arrays(self, case: Case) -> Sequence[Array]:
        return [Array((ceil_div(case.size, PADDING) * PADDING,), case.real)] * 2

    def candidates(self, backend: Backend, case: Case) -> Sequence[Tuning]:
        if backend.limits.group_size < GROUP_SIZE:
            return []
        if backend.limits.is_gpu:
            return [{"width": 1, "unrolled": GPU_UNROLLED}]
        return [{"width": size // case.real.itemsize, "unrolled": 1} for size in CPU_REGISTER_BYTES]

    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        width = tuning["width"]
        vector = "real" if width == 1 else f"real{width}"
        defines = {"vector": vector, "PAIRS": PAIRS, "STEPS": STEPS, "UNROLLED": tuning["unrolled"]}
        kernel = backend.kernel(self.source, "turn", GROUP_SIZE, case.precision, **defines)
        angle = case.real.type(float(ANGLE))
        return Call(
            lambda part: kernel(len(part), *arrays, angle, np.uint32(part.start)),
            parts=ceil_div(case.size, GROUP_SIZE * width),
        )

    def checker(self, case: Case, *inputs: HostArray) -> Checker:
        (seeds,) = inputs
        offset = _reference_sum(seed=0)
        slope = _reference_sum(seed=1) - offset

        def check(sums: HostArray) -> Check:
            def worst(block: slice) -> float:
                expected = seeds[block].astype(np.float64) * float(slope) + float(offset)
                return float(np.abs(sums[block] - expected).max())

            error = np.max(map_blocks(worst, case.size, BLOCK_ELEMENTS))
            return Check("largest difference from a sum in 28 digits", error, 4 * STEPS * case.roundoff)

        return check


@cache
def _reference_sum(seed: int) -> Decimal:
    """Turning is linear, so the points can be added up first, and the sum is linear in the seed."""
    x = sum((seed + Decimal(pair) / PAIRS for pair in range(PAIRS)), Decimal())
    y = Decimal(seed * PAIRS)
    for _ in range(STEPS):
        x += ANGLE * y
        y -= ANGLE * x
    return x + y
