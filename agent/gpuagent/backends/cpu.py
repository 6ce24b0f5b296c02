"""The host's CPU through NumPy and SciPy."""

import time

import numpy as np
import psutil
from numpy.typing import DTypeLike

from gpuagent import report
from gpuagent.backends import (
    Backend,
    DeviceArray,
    DeviceLimits,
    HostArray,
    Kernel,
    Launch,
    QueuedWork,
    UnsupportedError,
)
from gpuagent.system.threads import map_items


class Cpu(Backend):
    name = "cpu"

    def __init__(self, address: str, device: report.Device) -> None:
        super().__init__(address, device)
        memory = psutil.virtual_memory().total
        self.limits = DeviceLimits(
            is_gpu=False, fp64=True, memory=memory, allocation=memory, shares_host_memory=True
        )

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        return np.empty(shape, dtype)

    def write(self, target: DeviceArray, source: HostArray) -> None:
        map_items(lambda rows: np.copyto(target[rows], source[rows]), len(source), source[:1].nbytes)

    # The device's memory is the host's.
    pinned = empty
    read = write

    def finish(self) -> None:
        """Nothing is ever queued."""

    def timed(self, launch: Launch) -> QueuedWork:
        start = time.perf_counter()
        launch()
        seconds = time.perf_counter() - start
        return QueuedWork(lambda: True, lambda: seconds)

    def _compile(self, source: str, name: str, group_size: int) -> Kernel:
        raise UnsupportedError("the cpu backend runs NumPy, not kernels")


BACKEND = Cpu
