"""A card that computes nothing, and takes as long as a real one would on a fake clock."""

import math
import re
import weakref
from dataclasses import dataclass

import numpy as np

from gpuagent.backends import Backend, DeviceLimits, QueuedWork
from gpuagent.report import Device


@dataclass(frozen=True)
class Card:
    """Peak figures from the makers' specifications; kernels reach `EFFICIENCY` of them."""

    name: str
    capability: str
    sm_count: int
    flops: dict
    bandwidth: float
    memory: int
    backends: tuple

    @property
    def facts(self):
        return Device(
            id=self.name,
            kind="gpu",
            name=self.name,
            sm_count=self.sm_count,
            compute_capability=self.capability,
            watchdog=True,
        )


GT_720 = Card("GeForce GT 720", "3.5", 1, {"fp32": 306e9, "fp64": 12.8e9}, 12.8e9, 2**30, ("cuda", "opencl"))
GTX_580 = Card(
    "GeForce GTX 580", "2.0", 16, {"fp32": 1581e9, "fp64": 197.6e9}, 192.4e9, 1536 * 2**20, ("opencl",)
)
GTX_960M = Card(
    "GeForce GTX 960M", "5.0", 5, {"fp32": 1505e9, "fp64": 47e9}, 80.2e9, 2**31, ("cuda", "opencl")
)
EFFICIENCY = 0.6
LINK = 1.5e9
LAUNCH = 20e-6
COMPILE = 0.5
BYTES_A_THREAD = {"copy": 32, "evict": 16, "poison": 4, "fill": 16, "copy_checked": 32, "compare": 48}
DESKTOP = 200 * 2**20


class Clock:
    now = 0.0

    def __call__(self):
        self.now += 1e-6
        return self.now


class Buffer:
    def __init__(self, card, shape, dtype):
        self.card, self.shape, self.dtype = card, shape, np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize

    def __getitem__(self, rows):
        return Buffer(self.card, (len(range(self.shape[0])[rows]), self.shape[1]), self.dtype)

    def __array_ufunc__(self, function, method, a, b, out):
        self.card.queue(flop=2 * math.prod(a.shape) * b.shape[1], precision=f"fp{8 * a.dtype.itemsize}")


class SimulatedCard(Backend):
    def __init__(self, card, name, clock, timer_error=1.0):
        super().__init__("", card.facts)
        self.name, self._card, self._clock, self._timer_error = name, card, clock, timer_error
        allocation = card.memory // 4 if name == "opencl" else card.memory
        registers = 63 if card.capability == "2.0" else None
        self.limits = DeviceLimits(True, True, card.memory, allocation, False, 1024, 49152, registers)
        self.versions = {}
        self.allocated = DESKTOP
        self._queued = self.longest_queue = 0.0

    def queue(self, flop=0, moved=0, precision="fp32", seconds=0):
        busy = max(flop / self._card.flops[precision], moved / self._card.bandwidth) / EFFICIENCY
        self._queued += LAUNCH + busy + seconds
        self.longest_queue = max(self.longest_queue, self._queued)

    def free_memory(self):
        return self._card.memory - self.allocated if self.name == "cuda" else None

    def empty(self, shape, dtype):
        buffer = Buffer(self, shape, dtype)
        self._account(buffer.nbytes)
        assert buffer.nbytes <= self.limits.allocation
        assert self.allocated <= self._card.memory
        weakref.finalize(buffer, self._account, -buffer.nbytes)
        return buffer

    def _account(self, change):
        self.allocated += change

    def pinned(self, shape, dtype):
        return np.empty(shape, dtype)

    def write(self, target, source):
        # The copy engine runs no kernel, and no watchdog counts it.
        self._transfer += min(target.nbytes, source.nbytes) / LINK

    read = write
    _transfer = 0.0

    def finish(self):
        self._clock.now += self._queued + self._transfer
        self._queued = self._transfer = 0.0

    def timed(self, launch):
        before = self._queued + self._transfer
        launch()
        seconds = self._queued + self._transfer - before
        return QueuedWork(lambda: False, lambda: self.finish() or seconds * self._timer_error)

    def _compile(self, source, name, group_size):
        assert source.isascii(), "CuPy cannot save this source under CUDA 11.8"
        self._clock.now += COMPILE
        macro = {key: int(value) for key, value in re.findall(r"^#define (\w+) (\d+)$", source, re.MULTILINE)}
        precision, real_bytes = ("fp64", 8) if macro["FP64"] else ("fp32", 4)

        def launch(groups, *arguments):
            threads = groups * group_size
            if name == "gemm":
                self.queue(2 * groups * macro["TILE_M"] * macro["TILE_N"] * int(arguments[3]), 0, precision)
            elif name == "fft":
                points = threads * macro["POINTS"]
                self.queue(5 * points * math.log2(macro["LENGTH"]), 4 * real_bytes * points, precision)
            elif name == "count_hits":
                self.queue(threads * macro["STREAM"] * (8 if macro["FP64"] else 60), 0, precision)
            elif name == "diffuse":
                cells = threads * macro["WIDTH"] * macro["ROWS"]
                self.queue(12 * cells, 2 * real_bytes * cells, precision)
            elif name == "turn":
                self.queue(threads * 4 * macro["PAIRS"] * macro["STEPS"], 0, precision)
            elif name == "hold":
                self.queue(seconds=int(arguments[1]) * 50e-9)
            else:
                self.queue(moved=threads * BYTES_A_THREAD[name])

        return launch
