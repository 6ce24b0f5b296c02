"""Times one launch on the device's clock, from a cold cache and without the host's launch overhead."""

import random
import time
from importlib.resources import files
from typing import NamedTuple, Self

import numpy as np

from gpuagent.backends import Backend, DeviceArray, Kernel, Launch
from gpuagent.system.threads import map_items
from gpuagent.workloads import ceil_div

SOURCE = files(__package__).joinpath("stopwatch.cl").read_text("utf-8")
MIB = 2**20
# OpenCL does not report the last-level cache. Cards have under 1/64 of their memory, and under 512 MiB.
MEMORY_PER_CACHE = 64
MAX_EVICTION = 512 * MIB
FIRST_HOLD = 100e-6
LONGEST_HOLD = 4e-3
CALIBRATION_TIME = 0.02
# Over 5 ms on any device that does them all. Mesa's llvmpipe cuts long loops short.
MOST_TURNS = 2**24
CROSS_CHECKS = 4
# No device finishes a command this soon. Mesa's rusticl 22.3 says that each takes 1 ns.
SHORTEST_COMMAND = 10e-9
# One look at a driver's wait can mislead on a loaded host, so looks for and against it are netted.
TRUSTED, DISTRUSTED = 3, -12
LONG_WAIT = 0.02
WAIT_SLACK = 50e-6
# Under CUDA, every fourth launch of a stream starts 0.9 µs late on an H100. With a fixed number of launches a
# call, a whole burst would meet that delay or miss it.
LAUNCH_CYCLE = 4


class TimingError(Exception):
    """Neither clock tells how long the work took."""


def clocks_agree(device: float, host: float) -> bool:
    """The host's time of a launch holds the device's, plus the cost of queueing and waking."""
    return SHORTEST_COMMAND < device <= host * 1.05 and host <= device * 1.25 + 2e-3


class Instruments(NamedTuple):
    evict: Kernel
    hold: Kernel
    poison: Kernel

    @classmethod
    def compile(cls, backend: Backend) -> Self:
        return cls(
            evict=backend.kernel(SOURCE, "evict", backend.group_size),
            hold=backend.kernel(SOURCE, "hold", 1),
            poison=backend.kernel(SOURCE, "poison", backend.group_size),
        )


class Stopwatch:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._group_size = backend.group_size
        self._hold_seconds = FIRST_HOLD
        self._timer_works = self.uses_device_clock = True
        self._random = random.Random(0)
        self._waits_truly = not backend.runs_kernels
        if not backend.runs_kernels:
            return
        self._scratch_bytes = MIB
        # A CPU keeps its warm caches, as its users' programs do. That only understates a GPU's lead.
        if backend.limits.is_gpu:
            cache_bytes = min(backend.limits.memory // MEMORY_PER_CACHE, MAX_EVICTION)
            self._scratch_bytes = max(1, cache_bytes // MIB) * MIB
        self._scratch = backend.empty((self._scratch_bytes,), np.uint8)
        self._evict, self._hold, self._poison = Instruments.compile(backend)
        self._turn_seconds = self._calibrate()

    def _calibrate(self) -> float:
        """The time of one turn of `hold`. A long hold also shows a timer that counts in the wrong unit."""
        turns = 256

        def hold() -> None:
            self._hold(1, self._scratch, np.uint32(turns))

        self.time_both(hold)
        while (seconds := min(self.time_both(hold)[1] for _ in range(2))) < CALIBRATION_TIME / 4:
            if turns >= MOST_TURNS:
                break
            turns *= 4
        self._timer_works = any(clocks_agree(*self.time_both(hold)) for _ in range(CROSS_CHECKS))
        return seconds / turns

    def time_both(self, launch: Launch) -> tuple[float, float]:
        """Seconds on the device's clock and on the host's, with nothing done to the cache or the queue."""
        self._backend.finish()
        start = time.perf_counter()
        device = self._backend.timed(launch).wait_for_seconds()
        return device, time.perf_counter() - start

    def cross_check(self, launch: Launch) -> None:
        """Choose the clock for the case that `launch` belongs to."""
        self._hold_seconds = FIRST_HOLD
        agreements = (clocks_agree(*self.time_both(launch)) for _ in range(CROSS_CHECKS))
        self.uses_device_clock = any(agreements) and self._timer_works

    def require_real_wait(self, launch: Launch, output: DeviceArray) -> None:
        """Both clocks rest on the driver's word that `launch` has ended. Reading its output does not."""
        trust = 0
        while trust < TRUSTED and not self._waits_truly:
            on_device, waited = self.time_both(launch)
            delay = self._time_read(output) - waited
            if delay <= 0 and waited > LONG_WAIT:
                # That settles it for every later case, unless only a stall of the host made the wait long.
                self._waits_truly = on_device > LONG_WAIT
                return
            trust += 1 if delay <= WAIT_SLACK or self._reads_slowly(launch, output, delay) else -1
            if trust <= DISTRUSTED:
                raise TimingError("the driver says that work has ended while it still runs")

    def _reads_slowly(self, launch: Launch, output: DeviceArray, delay: float) -> bool:
        """Whether a read is about as late after the work has had time to end."""
        self.time_both(launch)
        time.sleep(4 * delay)
        return delay <= 2 * self._time_read(output)

    def _time_read(self, array: DeviceArray) -> float:
        start = time.perf_counter()
        self._backend.download(array, (1,), np.uint8)
        return time.perf_counter() - start

    def time_queue(self, launch: Launch, repeats: int = 1) -> float:
        """Launches back to back, with nothing done to the cache."""
        device, host = self.time_both(lambda: [launch() for _ in range(repeats)])
        return device if self.uses_device_clock else host

    def time(self, launch: Launch, *, cold: bool = True) -> float:
        if not self._backend.limits.is_gpu:
            return self.time_queue(launch)
        for _ in range(self._random.randrange(LAUNCH_CYCLE)):
            self._hold(1, self._scratch, np.uint32(0))
        while True:
            if cold:
                self._evict(self._scratch_bytes // 16 // self._group_size, self._scratch)
            if not self.uses_device_clock:
                return self.time_queue(launch)
            self._hold(1, self._scratch, np.uint32(self._hold_seconds / self._turn_seconds))
            timing = self._backend.timed(launch)
            # If the device got there before the host had queued it all, it may have waited for Python.
            overtaken = timing.has_started()
            seconds = timing.wait_for_seconds()
            if not overtaken or self._hold_seconds >= LONGEST_HOLD or seconds > 10 * LONGEST_HOLD:
                return seconds
            self._hold_seconds *= 2

    def poison(self, array: DeviceArray, size: int) -> None:
        if isinstance(array, np.ndarray):
            memory = array.reshape(-1).view(np.uint8)
            map_items(lambda block: memory[block].fill(0xFF), len(memory), 1)
        else:
            self._poison(ceil_div(size, 4 * self._group_size), array, np.uint64(size))
            self._backend.finish()
