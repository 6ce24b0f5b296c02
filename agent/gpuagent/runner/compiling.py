"""Compiles a device's kernels on many cores before its first case, when no earlier run has done so.

The kernels reach the workers through the compilers' caches on disk. Whatever is missing there, a worker
compiles when it needs it, so nothing that goes wrong here matters to a run.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path

import psutil

from gpuagent.definitions import OWN_KERNEL, BackendName
from gpuagent.devices import LocalDevice
from gpuagent.devices.cgroups import memory_left
from gpuagent.devices.cpu import usable_cores
from gpuagent.report import Device
from gpuagent.system.child import ChildLostError, start_call
from gpuagent.system.files import read_fact, write_durably
from gpuagent.system.privacy import digest
from gpuagent.timing.jobs import BurstJob, Job
from gpuagent.timing.precompiling import precompile
from gpuagent.workloads.registry import BUILT_IN

GIB = 2**30
# Each process has a compiler, and on a GPU a context. These leave several times what those need.
HOST_BYTES_EACH = GIB
CARD_BYTES_EACH = 2 * GIB
MOST_PROCESSES = 16
# With fewer, starting the processes costs about what they save.
FEWEST_PROCESSES = 3
CASES_A_PROCESS = 2
PATIENCE = 120


def compile_ahead(device: LocalDevice, plan: Sequence[Job], state_dir: Path) -> None:
    record = state_dir / "compiled.txt"
    known = set(read_fact(record).split())
    # Twin cards share their compiled kernels.
    setting = device.facts.name, device.facts.driver, version("gpuboard")
    jobs = {
        digest(setting, job.key, BUILT_IN[job.key.workload].source): job for job in plan if _compiles(job)
    }
    new = [job for mark, job in jobs.items() if mark not in known]
    processes = min(_room_for_processes(device.facts), len(new) // CASES_A_PROCESS)
    if processes >= FEWEST_PROCESSES:
        _compile(device, new, processes, state_dir)
        with suppress(OSError):
            write_durably(record, "\n".join(known | jobs.keys()))


def _compiles(job: Job) -> bool:
    """A user's workload may need real arrays to be bound."""
    return isinstance(job, BurstJob) and job.source in BUILT_IN and job.key.implementation == OWN_KERNEL


def _room_for_processes(device: Device) -> int:
    host_bytes = min([psutil.virtual_memory().available, *memory_left()])
    limits = [MOST_PROCESSES, usable_cores(), host_bytes // HOST_BYTES_EACH]
    if device.kind == "gpu":
        limits.append(int(device.memory_bytes or 0) // CARD_BYTES_EACH)
    return min(limits)


def _compile(device: LocalDevice, jobs: Sequence[Job], processes: int, state_dir: Path) -> None:
    by_backend: dict[BackendName, list[Job]] = defaultdict(list)
    for job in jobs:
        by_backend[job.key.backend].append(job)
    deadline = time.monotonic() + PATIENCE
    with ExitStack() as stack:
        children = []
        for backend, own in by_backend.items():
            count = max(1, processes * len(own) // len(jobs))
            for index in range(count):
                share = slice(index, None, count)
                children.append(
                    stack.enter_context(start_call(precompile, device, backend, own, share, state_dir))
                )
        for child in children:
            with suppress(ChildLostError):
                child.receive(deadline - time.monotonic())
