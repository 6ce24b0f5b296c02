"""The process that compiles a share of some cases' kernels, so that they are in the compiler's cache."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from gpuagent.backends import Backend, Kernel, KernelError, KernelSource, UnsupportedError, backend_class
from gpuagent.backends.environment import prepare_environment
from gpuagent.definitions import OWN_KERNEL, BackendName
from gpuagent.devices import LocalDevice
from gpuagent.timing.jobs import Job
from gpuagent.timing.stopwatch import Instruments
from gpuagent.workloads import ceil_div
from gpuagent.workloads.registry import load

# PoCL makes machine code at a kernel's first launch: once for fewer threads than this, and once for more.
WIDE_LAUNCH = 2**16
# An array of this many bytes and its plan's work area fill a process's share of a card.
LARGEST_PLANNED = 2**30

# The groups and the arguments of a short launch, by whether it is wide.
Launches = dict[bool, tuple[int, tuple[object, ...]]]


def precompile(
    device: LocalDevice, name: BackendName, jobs: Sequence[Job], share: slice, state_dir: Path
) -> None:
    prepare_environment(state_dir)
    # The worker meets the same error, and reports it with its case.
    with suppress(Exception):
        backend = backend_class(name)(device.routes[name], device.facts)
        own = [job for job in jobs if job.key.implementation == OWN_KERNEL]
        for source, launches in list(list_kernels(backend, own).items())[share]:
            with suppress(KernelError):
                kernel = backend.compiled(source)
                for groups, arguments in launches.values():
                    kernel(groups, *arguments)
                    backend.finish()
        for job in [job for job in jobs if job not in own][share]:
            _plan_with_library(backend, job)


def _plan_with_library(backend: Backend, job: Job) -> None:
    workload = load(job.source)
    arrays = workload.arrays(job.case)
    if arrays[0].bytes <= LARGEST_PLANNED:
        # Nothing is launched, so the input can be the output too.
        workload.bind(backend, job.case, {}, *[backend.empty(*arrays[0])] * len(arrays))
        backend.end_case()


def list_kernels(backend: Backend, jobs: Sequence[Job]) -> dict[KernelSource, Launches]:
    """Those of every candidate. Only a CPU's have launches."""
    kernels: dict[KernelSource, Launches] = {}

    def stand_in(source: KernelSource) -> Kernel:
        launches = kernels.setdefault(source, {})
        wide = ceil_div(WIDE_LAUNCH, source.group_size)

        def note(groups: int, *arguments: object) -> None:
            launches.setdefault(groups >= wide, (min(groups, wide), arguments))

        return note

    needs = {job: max(array.bytes for array in load(job.source).arrays(job.case)) for job in jobs}
    fitting = {job: size for job, size in needs.items() if size <= backend.limits.allocation}
    # The launches' answers do not matter, so one buffer, mostly never touched, stands for every array.
    buffer = None if backend.limits.is_gpu else backend.empty((max(fitting.values()),), np.uint8)
    backend.stand_in = stand_in
    Instruments.compile(backend)
    for job in fitting:
        workload, case = load(job.source), job.case
        with suppress(UnsupportedError):
            for tuning in workload.candidates(backend, case):
                call = workload.bind(backend, case, tuning, *(buffer for _ in workload.arrays(case)))
                if buffer is not None:
                    call.launch(range(call.parts))
        backend.end_case()
    backend.stand_in = None
    return kernels
