"""y = A·x for an N×N matrix, in fp32 and fp64, with a check that allows for rounding."""

import numpy as np

from gpuagent.workloads import Array, Call, Check, Workload

# OpenCL C, which the cuda backend compiles too. A group takes one row.
KERNEL = """
__kernel void multiply(__global const real *a, __global const real *x, __global real *y, const uint n) {
    __local real sums[GROUP_SIZE];
    const uint lane = get_local_id(0);
    real sum = 0;
    for (uint i = lane; i < n; i += GROUP_SIZE) sum += a[(size_t)get_group_id(0) * n + i] * x[i];
    sums[lane] = sum;
    for (uint step = GROUP_SIZE / 2; step; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < step) sums[lane] += sums[lane + step];
    }
    if (lane == 0) y[get_group_id(0)] = sums[0];
}
"""


class Matvec(Workload):
    name = "matvec"
    unit = "flop"
    sizes = (512, 2048, 4096)
    implementations = {"cuda": "example", "opencl": "example"}

    def work(self, case):
        return 2 * case.size**2

    def arrays(self, case):
        n = case.size
        return Array((n, n), case.real), Array((n,), case.real), Array((n,), case.real)

    def bind(self, backend, case, tuning, a, x, y):
        kernel = backend.kernel(KERNEL, "multiply", group_size=64, precision=case.precision)
        return Call(lambda _: kernel(case.size, a, x, y, np.uint32(case.size)))

    def checker(self, case, a, x):
        expected = a.astype(np.float64) @ x.astype(np.float64)
        # An element near zero has no digits to compare, so errors are taken against a typical one.
        typical = np.sqrt(np.mean(expected**2))
        # Rounding errors add up at random, as the square root of the number of terms.
        tolerance = (8 * np.sqrt(case.size) + 16) * case.roundoff
        return lambda y: Check("against NumPy in fp64", np.abs(y - expected).max() / typical, tolerance)
