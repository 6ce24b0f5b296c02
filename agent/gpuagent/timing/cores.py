"""Whether a CPU case got its cores, by what the system counted while it was timed."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import psutil

from gpuagent.devices.cgroups import CpuQuota, cpu_quotas
from gpuagent.report import Device
from gpuagent.system.pool import Pool

# Systems count in ticks of up to 16 ms, and quotas in periods of 0.1 s.
SHORTEST_WATCH = 0.1
# What a case may lack, in cores: the ticks' rounding and a desktop's background, but not one busy program.
ALLOWANCE = 0.25
ALLOWANCE_A_CORE = 0.04
# A starved thread gets very little time, while one without work gets none.
WORKING_SHARE = 0.002
NO_CORES = (
    "other programs or a CPU quota kept cores from it; run again when the CPU is idle, "
    "or --share measures it anyway"
)


@dataclass(frozen=True)
class Usage:
    """Counters at one moment, in seconds. `busy` and `idle` are sums over the `cores` open to the process."""

    at: float
    cores: int
    busy: float
    idle: float
    process: float
    thread: float
    quotas: tuple[CpuQuota, ...] = ()

    @classmethod
    def now(cls) -> Self:
        quotas = tuple(cpu_quotas())
        by_core = dict(enumerate(psutil.cpu_times(percpu=True)))
        allowed = list(by_core) if sys.platform == "darwin" else psutil.Process().cpu_affinity()
        times = [by_core[core] for core in allowed if core in by_core]

        def total(*states: str) -> float:
            return float(sum(getattr(each, state, 0) for each in times for state in states))

        return cls(
            at=time.perf_counter(),
            cores=len(allowed),
            # Stolen time is what a virtual machine's host gave to others.
            busy=total("user", "nice", "system", "irq", "softirq", "steal"),
            idle=total("idle", "iowait"),
            process=time.process_time() + Pool.cpu_seconds,
            thread=time.thread_time(),
            quotas=quotas,
        )


class CoreWatch:
    """Watches from when it is made. A GPU's time does not depend on the host's cores."""

    def __init__(self, device: Device) -> None:
        self._cores = device.sm_count or 1
        self._start = Usage.now() if device.kind == "cpu" else None

    def saw_shortage(self, call: Callable[[], object]) -> bool:
        """`call` is repeated until the watch has lasted long enough to tell."""
        if not self._start:
            return False
        while time.perf_counter() - self._start.at < SHORTEST_WATCH:
            call()
        return lacked_cores(self._start, Usage.now(), self._cores)


def lacked_cores(before: Usage, after: Usage, device_cores: int) -> bool:
    """Judged by what was kept from the case, since what it used also depends on how well it scales."""
    seconds = after.at - before.at
    own = (after.process - before.process) / seconds
    other_threads = own - (after.thread - before.thread) / seconds
    wanted = device_cores if other_threads > WORKING_SHARE else 1
    # Busy time is sampled, and a sandbox may count no idle time, so a load must show in both.
    load = min((after.busy - before.busy) / seconds, after.cores - (after.idle - before.idle) / seconds)
    shortfalls = [wanted - (after.cores - (load - own))]
    for earlier, quota in zip(before.quotas, after.quotas, strict=False):
        held_back = (quota.throttled_seconds - earlier.throttled_seconds) / seconds
        # A quota of 1.5 makes a device of 2 cores, whose threads then hold each other back.
        rounding = math.ceil(quota.cores) - quota.cores if quota.cores > 1 else 0
        shortfalls.append(held_back - rounding)
    return max(shortfalls) > ALLOWANCE + ALLOWANCE_A_CORE * wanted
