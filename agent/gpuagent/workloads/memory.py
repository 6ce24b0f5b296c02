"""Moving an N×N matrix: within device memory, to the device and from it."""

from collections.abc import Sequence

import numpy as np

from gpuagent.backends import KERNEL_BACKENDS, Backend, DeviceArray, HostArray
from gpuagent.definitions import SINGLE
from gpuagent.report import Check
from gpuagent.workloads import Array, Call, Case, Checker, Tuning, ceil_div, exact_check
from gpuagent.workloads.built_in import OWN_KERNELS, MemoryBound, kernel_source
from gpuagent.workloads.host import map_rows


class Move(MemoryBound):
    # Bytes move alike in any precision.
    precisions = (SINGLE,)

    def arrays(self, case: Case) -> Sequence[Array]:
        return [Array((case.size, case.size), case.real)] * 2

    def checker(self, case: Case, *inputs: HostArray) -> Checker:
        def check(moved: HostArray) -> Check:
            blocks = map_rows(lambda rows: exact_check(moved[rows], inputs[0][rows]), moved)
            return blocks[0].model_copy(update={"error": sum(block.error for block in blocks)})

        return check


class Copy(Move):
    name = "copy"
    sizes = (2048, 8192)
    implementations = OWN_KERNELS | {"cpu": "NumPy"}
    source = kernel_source("copy")

    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        source, target = arrays
        if not self.uses_own_kernel(case):
            return Call(lambda _: map_rows(lambda rows: np.copyto(target[rows], source[rows]), source))
        group_size = backend.group_size
        kernel = backend.kernel(self.source, "copy", group_size)
        words = self.arrays(case)[0].bytes // 4
        return Call(lambda _: kernel(ceil_div(words, 4 * group_size), source, target, np.uint64(words)))


class Transfer(Move):
    """Over the link, from or to pinned host memory."""

    sizes = (4096,)
    implementations = dict.fromkeys(KERNEL_BACKENDS, "driver")
    gpu_only = True


class Upload(Transfer):
    name = "upload"

    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        source, target = arrays
        staging = backend.pinned(*self.arrays(case)[0])
        backend.read(staging, source)
        backend.finish()
        return Call(lambda _: backend.write(target, staging))


class Download(Transfer):
    name = "download"

    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        source, target = arrays
        staging = backend.pinned(*self.arrays(case)[0])
        return Call(
            lambda _: backend.read(staging, source),
            collect=lambda: backend.write(target, staging),
            poison=lambda: staging.fill(np.nan),
        )
