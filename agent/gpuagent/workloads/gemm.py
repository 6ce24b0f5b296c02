"""C = A·B for N×N matrices."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuagent.backends import Backend, DeviceArray, DeviceLimits, HostArray
from gpuagent.workloads import Array, Call, Case, Checker, Tuning, ceil_div
from gpuagent.workloads.built_in import OWN_KERNELS, BuiltIn, kernel_source
from gpuagent.workloads.host import probe_vector, project, projection_checker

LIBRARY_ROWS = 64


class Tile(NamedTuple):
    tile_m: int
    tile_n: int
    depth: int
    item_m: int
    item_n: int
    width: int
    rolled: int = 0

    @property
    def threads(self) -> int:
        return self.tile_m // self.item_m * (self.tile_n // self.item_n)

    def fits(self, limits: DeviceLimits, real_bytes: int) -> bool:
        local_memory = 2 * self.depth * ((self.tile_m + self.tile_n) * real_bytes + 16)
        sums = self.item_m * self.item_n * real_bytes // 4
        return (
            self.threads <= limits.group_size
            and local_memory <= limits.local_memory
            and (limits.registers is None or sums <= limits.registers // 2 + 1)
        )


# From large tiles for large matrices to small ones that fill a card at small sizes, or fit 63 registers.
GPU_TILES = {
    "fp32": [
        Tile(128, 128, 8, 8, 16, 4),
        Tile(128, 128, 16, 8, 8, 4),
        Tile(64, 128, 8, 8, 8, 4),
        Tile(64, 64, 16, 4, 4, 4),
        Tile(32, 32, 32, 4, 4, 4, rolled=1),
        Tile(32, 32, 8, 4, 4, 4),
    ],
    "fp64": [
        Tile(64, 128, 8, 8, 8, 2, rolled=1),
        Tile(64, 64, 8, 8, 8, 2, rolled=1),
        Tile(64, 64, 16, 8, 4, 2, rolled=1),
        Tile(32, 32, 8, 4, 4, 2, rolled=1),
        Tile(32, 32, 16, 4, 2, 2, rolled=1),
        Tile(16, 32, 32, 2, 2, 2, rolled=1),
    ],
}
# A CPU gets the first that fits: it compiles slowly, and its timings are too noisy for a stable race.
CPU_TILES = {
    "fp32": [Tile(64, 64, 32, 4, 16, 16, rolled=1), Tile(32, 64, 32, 4, 16, 16, rolled=1)],
    "fp64": [Tile(64, 64, 32, 4, 16, 8, rolled=1), Tile(16, 32, 32, 2, 8, 8, rolled=1)],
}


class Gemm(BuiltIn):
    name = "gemm"
    sizes = (256, 512, 1024, 2048, 4096, 8192)
    quick_size = common_size = 2048
    implementations = OWN_KERNELS | {"cuda": "cuBLAS", "cpu": "NumPy"}
    checker_drops_inputs = True
    measuring_order = 3
    source = kernel_source("gemm")

    def arrays(self, case: Case) -> Sequence[Array]:
        return [Array((case.size, case.size), case.real)] * 3

    def candidates(self, backend: Backend, case: Case) -> Sequence[Tuning]:
        if not self.uses_own_kernel(case):
            return [{}]
        tiles = (GPU_TILES if backend.limits.is_gpu else CPU_TILES)[case.precision]
        fitting = [tile._asdict() for tile in tiles if tile.fits(backend.limits, case.real.itemsize)]
        return fitting if backend.limits.is_gpu else fitting[:1]

    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        if self.uses_own_kernel(case):
            return self._bind_kernel(backend, case, Tile(**tuning), arrays)
        a, b, c = arrays

        def launch(part: range) -> None:
            rows = slice(part.start * LIBRARY_ROWS, part.stop * LIBRARY_ROWS)
            # NumPy hands CuPy's arrays to cupy.matmul.
            np.matmul(a[rows], b, out=c[rows])

        return Call(launch, parts=ceil_div(case.size, LIBRARY_ROWS))

    def _bind_kernel(self, backend: Backend, case: Case, tile: Tile, arrays: Sequence[DeviceArray]) -> Call:
        n = case.size
        defines = {"ALIGNED": int(n % tile.width == 0)}
        defines |= {name.upper(): value for name, value in tile._asdict().items()}
        kernel = backend.kernel(self.source, "gemm", tile.threads, case.precision, **defines)
        return Call(
            lambda part: kernel(len(part), *arrays, np.int32(n), np.int32(part.start)),
            parts=ceil_div(n, tile.tile_m) * ceil_div(n, tile.tile_n),
        )

    def checker(self, case: Case, *inputs: HostArray) -> Checker:
        a, b = inputs
        probe = probe_vector(case.size)
        # An element sums N products of variance 1/9, and its relative rounding error grows as √N too.
        root = math.sqrt(case.size)
        tolerance = (6 * root + 16) * case.roundoff
        return projection_checker(probe, project(a, project(b, probe)), root / 3, tolerance)
