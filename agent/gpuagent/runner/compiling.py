"""Compiles kernels on many cores before a device's first case, when no earlier run has done so.

The kernels reach the workers through the compilers' caches on disk. Whatever is missing there, a worker
compiles when it needs it, so nothing that goes wrong here matters to a run.
"""

import time
from collections.abc import Iterator, Sequence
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
from gpuagent.workloads.registry import BUILT_IN, load

# cuFFT compiles a kernel for each size too.
COMPILED = (OWN_KERNEL, "cuFFT")
GIB = 2**30
# Each process has a compiler, and on a GPU a context. These leave several times what those need.
HOST_BYTES_EACH = GIB
CARD_BYTES_EACH = 2 * GIB
# A card gives its contexts one at a time, so that more processes would only wait.
MOST_PROCESSES = 8
# With fewer, starting the processes costs about what they save.
FEWEST_PROCESSES = 3
CASES_A_PROCESS = 2
MINOR_SHARE = 4
PATIENCE = 120


def compile_ahead(plans: Sequence[tuple[LocalDevice, Sequence[Job]]], state_dir: Path) -> None:
    """For all of these devices at once."""
    record = state_dir / "compiled.txt"
    known = set(read_fact(record).split())
    deadline = time.monotonic() + PATIENCE
    with ExitStack() as stack:
        children = []
        for device, plan in plans:
            # Twin cards share their compiled kernels.
            setting = device.facts.name, device.facts.driver, version("gpuboard")
            jobs = {digest(setting, job.key, load(job.source).source): job for job in plan if _compiles(job)}
            new = [job for mark, job in jobs.items() if mark not in known]
            processes = min(_room_for_processes(device.facts, len(plans)), len(new) // CASES_A_PROCESS)
            if processes >= FEWEST_PROCESSES:
                known |= jobs.keys()
                for backend, own, share in _shares(new, processes):
                    child = start_call(precompile, device, backend, own, share, state_dir)
                    children.append(stack.enter_context(child))
        for child in children:
            with suppress(ChildLostError):
                child.receive(deadline - time.monotonic())
    if children:
        with suppress(OSError):
            write_durably(record, "\n".join(known))


def _compiles(job: Job) -> bool:
    """A user's workload may need real arrays to be bound."""
    return isinstance(job, BurstJob) and job.source in BUILT_IN and job.key.implementation in COMPILED


def _room_for_processes(device: Device, devices: int) -> int:
    host_bytes = min([psutil.virtual_memory().available, *memory_left()])
    limits = [MOST_PROCESSES, usable_cores(), host_bytes // devices // HOST_BYTES_EACH]
    if device.kind == "gpu":
        limits.append(int(device.memory_bytes or 0) // CARD_BYTES_EACH)
    return min(limits)


def _shares(jobs: Sequence[Job], processes: int) -> Iterator[tuple[BackendName, list[Job], slice]]:
    """For each process: a backend, all of its jobs, and which of their kernels to compile."""
    for backend in dict.fromkeys(job.key.backend for job in jobs):
        own = [job for job in jobs if job.key.backend == backend]
        # The backend with more cases also has more candidates for each.
        count = processes if len(own) > len(jobs) / 2 else max(1, processes // MINOR_SHARE)
        yield from ((backend, own, slice(index, None, count)) for index in range(count))
