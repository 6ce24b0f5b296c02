"""What a worker holds between cases: its backend, stopwatch, sensors, tuner and host memory."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import psutil

from gpuagent.backends import Backend, HostArray, UnsupportedError
from gpuagent.definitions import DOUBLE, Precision
from gpuagent.devices.cgroups import memory_left
from gpuagent.devices.telemetry import Sensors
from gpuagent.system.threads import Cores, map_items
from gpuagent.timing.stopwatch import Stopwatch
from gpuagent.timing.tuning import Tuner
from gpuagent.units import format_si
from gpuagent.workloads import Array, ceil_div

# Left for the driver's own needs, the desktop and other programs.
USABLE_SHARE = 0.85
# Where nothing reports free memory, a desktop is assumed to hold the rest.
ASSUMED_FREE_SHARE = 0.7
HOST_THREADS = 16
PAGE = 4096
LONGEST_REST = 0.4
# The note of a worker that has a load prepared. It goes on when the parent answers.
READY = "ready"


class WorkerContext:
    def __init__(
        self,
        backend: Backend,
        sensors: Sensors,
        state_dir: Path,
        pulse: Callable[..., object] = lambda *_: None,
    ) -> None:
        self.backend, self.sensors = backend, sensors
        # Tells the parent that a long case is advancing, and not hung. It may carry a note.
        self.pulse = pulse
        # Workers that allocate at the same moment would each count on the same free memory.
        self.workers_on_host = 1
        device = backend.device
        threads = device.sm_count if device.kind == "cpu" else min(os.cpu_count() or 1, HOST_THREADS)
        Cores.use(threads or 1)
        self.stopwatch = Stopwatch(backend)
        self.tuner = Tuner(state_dir / "tuning", device.id, device.driver, dict(backend.versions))
        self.is_awake = False
        self._host_memory = np.empty(0, np.uint8)

    def has_top_clock(self) -> bool:
        telemetry, top = self.sensors.read(), self.backend.device.clock_mhz
        return bool(telemetry and telemetry.clock_mhz and top and telemetry.clock_mhz >= top)

    def leave_power_cap(self) -> None:
        """A load that reaches the cap lowers the clock for a while after, by a fifth on an H200."""
        deadline = time.monotonic() + LONGEST_REST
        while (now := self.sensors.read()) and "power_cap" in now.throttle and time.monotonic() < deadline:
            time.sleep(0.01)

    def device_room(self) -> int:
        limits = self.backend.limits
        free = self.backend.free_memory()
        if free is None:
            free = self.sensors.free_memory()
        if free is None:
            free = int(limits.memory * ASSUMED_FREE_SHARE)
        room = int(min(free, limits.memory) * USABLE_SHARE)
        return min(room, self._host_room() // 2) if limits.shares_host_memory else room

    def _host_room(self) -> int:
        available = min([psutil.virtual_memory().available, *memory_left()])
        return int(available * USABLE_SHARE / self.workers_on_host) + self._host_memory.nbytes

    def require_precision(self, precision: Precision) -> None:
        if precision == DOUBLE and not self.backend.limits.fp64:
            raise UnsupportedError("the device has no fp64")

    def require_room(self, arrays: Sequence[Array], scratch: int, on_host: int) -> None:
        sizes = [array.bytes for array in arrays]
        for needed, room, where in (
            (sum(sizes) + scratch, self.device_room(), "of the device's memory"),
            (max(sizes), self.backend.limits.allocation, "in one allocation"),
            (on_host, self._host_room(), "of the host's memory"),
        ):
            if needed > room:
                raise UnsupportedError(
                    f"needs {format_si(needed, 'B')} {where}, and {format_si(room, 'B')} is to be had"
                )

    def host_arrays(self, arrays: Sequence[Array], *, overlap_last: bool) -> list[HostArray]:
        """Carved from one block that lives on, since fresh pages cost more than filling them."""
        starts = np.cumsum([0, *(ceil_div(array.bytes, PAGE) * PAGE for array in arrays[:-1])]).tolist()
        if overlap_last:
            starts[-1] = 0
        size = max(start + array.bytes for start, array in zip(starts, arrays, strict=True))
        if size > self._host_memory.nbytes:
            memory = self._host_memory = np.empty(size, np.uint8)
            # Otherwise a download would fault its pages in on one core, and count that as its own time.
            map_items(lambda block: memory[block][::PAGE].fill(0), size, 1)
        return [
            self._host_memory[start : start + array.bytes].view(array.dtype).reshape(array.shape)
            for start, array in zip(starts, arrays, strict=True)
        ]
