"""OpenCL through PyOpenCL, using only what OpenCL 1.1 has."""

import math
import re
import warnings
from typing import Any, cast

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike

from gpuagent import report
from gpuagent.backends import (
    Backend,
    DeviceArray,
    DeviceLimits,
    HostArray,
    Kernel,
    KernelError,
    Launch,
    QueuedWork,
)

DIALECT = """
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#pragma OPENCL FP_CONTRACT ON
#define INLINE __attribute__((always_inline))
#define clamped_remainder(a, b, c) clamp(fma(-(a), b, c), 0.0f, 1.0f)
"""
KERNEL_ATTRIBUTE = "__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))"
# Fermi and the first Kepler chips give a thread 63 registers.
FEW_REGISTERS = {"2.0": 63, "2.1": 63, "3.0": 63}
# Fermi takes at most this many groups a launch, and OpenCL has no query for it.
FEW_GROUPS = {"2.0": 65535, "2.1": 65535}
# There a launch goes in pieces, which a kernel must not notice. A piece's offset moves only the global id,
# so the group's number follows from that; the offset of the unused second dimension carries the group count.
PIECES_DIALECT = """
#undef get_group_id
#undef get_num_groups
#undef get_global_size
#define get_group_id(dimension) (get_global_id(0) / GROUP_SIZE)
#define get_num_groups(dimension) get_global_offset(1)
#define get_global_size(dimension) (get_global_offset(1) * GROUP_SIZE)
"""


class OpenCl(Backend):
    name = "opencl"

    def __init__(self, address: str, device: report.Device) -> None:
        super().__init__(address, device)
        platform_index, device_index = map(int, address.split(":"))
        platform = cl.get_platforms()[platform_index]
        found = platform.get_devices()[device_index]
        self._context = cl.Context([found])
        self._queue = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self._events: list[cl.Event] = []
        self._most_groups = FEW_GROUPS.get(device.compute_capability or "")
        self.limits = DeviceLimits(
            is_gpu=bool(found.type & cl.device_type.GPU),
            fp64="cl_khr_fp64" in found.extensions.split(),
            memory=found.global_mem_size,
            allocation=found.max_mem_alloc_size,
            shares_host_memory=bool(found.host_unified_memory),
            group_size=min(found.max_work_group_size, found.max_work_item_sizes[0]),
            local_memory=found.local_mem_size,
            registers=FEW_REGISTERS.get(device.compute_capability or ""),
        )
        runtime = " ".join(f"{platform.name} {found.driver_version}".replace("\0", "").split())
        self.versions = {"pyopencl": cl.VERSION_TEXT, "opencl": runtime[: report.MAX_NAME_LENGTH]}

    @classmethod
    def preload(cls) -> None:
        cl.get_platforms()

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, math.prod(shape) * np.dtype(dtype).itemsize)

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, size)
        access = cast(cl.map_flags, cl.map_flags.READ | cl.map_flags.WRITE)
        mapped, _ = cl.enqueue_map_buffer(self._queue, buffer, access, 0, shape, np.dtype(dtype))
        return cast(HostArray, mapped)

    def write(self, target: DeviceArray, source: HostArray) -> None:
        self._events.append(cl.enqueue_copy(self._queue, target, source, is_blocking=False))

    def read(self, target: HostArray, source: DeviceArray) -> None:
        self._events.append(cl.enqueue_copy(self._queue, target, source, is_blocking=False))

    def finish(self) -> None:
        self._queue.finish()
        if self._events:
            # After a flush, Mesa's rusticl 22.3 returns from `finish` with the work still to do.
            self._events[-1].wait()
        self._events.clear()

    def timed(self, launch: Launch) -> QueuedWork:
        before = len(self._events)
        launch()
        if len(self._events) == before:
            raise ValueError("the call queued nothing through the backend, so there is nothing to time")
        self._queue.flush()
        # An event covers one command, so a call runs from its first command's start to its last one's end.
        first, last = self._events[before], self._events[-1]

        def wait_for_seconds() -> float:
            self.finish()
            return (last.profile.end - first.profile.start) / 1e9

        running = cl.command_execution_status.RUNNING
        return QueuedWork(lambda: first.command_execution_status <= running, wait_for_seconds)

    def _compile(self, source: str, name: str, group_size: int) -> Kernel:
        dialect = DIALECT + PIECES_DIALECT if self._most_groups else DIALECT
        source = dialect + source.replace("__kernel ", f"__kernel {KERNEL_ATTRIBUTE} ")
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                # Without -cl-std, a driver takes its newest OpenCL C 1.x. Intel's fails if asked for 1.1.
                kernel = cl.Kernel(cl.Program(self._context, source).build(), name)
        except cl.Error as error:
            raise KernelError.from_build(_renumbered(str(error), source)) from error

        def launch(groups: int, *arguments: Any) -> None:
            for index, argument in enumerate(arguments):
                if type(argument) in (int, float):
                    raise TypeError(f"give the kernel's argument {argument} as a NumPy scalar of its type")
                kernel.set_arg(index, argument)
            try:
                self._enqueue(kernel, groups, group_size)
            except cl.Error as error:
                if error.code in (cl.status_code.OUT_OF_RESOURCES, cl.status_code.INVALID_WORK_GROUP_SIZE):
                    raise KernelError(str(error)) from error
                raise

        return launch

    def _enqueue(self, kernel: cl.Kernel, groups: int, group_size: int) -> None:
        if not self._most_groups:
            event = cl.enqueue_nd_range_kernel(self._queue, kernel, (groups * group_size,), (group_size,))
            self._events.append(event)
            return
        for first in range(0, groups, self._most_groups):
            threads = min(self._most_groups, groups - first) * group_size
            event = cl.enqueue_nd_range_kernel(
                self._queue, kernel, (threads, 1), (group_size, 1), (first * group_size, groups)
            )
            self._events.append(event)


def _renumbered(log: str, source: str) -> str:
    """NVIDIA's messages ignore `#line`, and count the lines put before the kernel."""
    preamble = source.splitlines().index("#line 1") + 1
    return re.sub(r"(?<=<kernel>:)\d+", lambda line: str(int(line[0]) - preamble), log)


BACKEND = OpenCl
