"""CUDA through CuPy."""

import importlib
import math
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import cupy
import numpy as np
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
from gpuagent.devices.nvidia import list_cuda

DIALECT = files(__package__).joinpath("cuda_dialect.h").read_text("ascii")


class Cuda(Backend):
    name = "cuda"

    def __init__(self, address: str, device: report.Device) -> None:
        super().__init__(address, device)
        self._device = cupy.cuda.Device(int(address))
        self._device.use()
        # Without pools, freed memory goes back to the card and end-to-end time includes real allocation.
        cupy.cuda.set_allocator(None)
        cupy.cuda.set_pinned_memory_allocator(None)
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._stream.use()
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        properties = cupy.cuda.runtime.getDeviceProperties(self._device.id)
        self.limits = DeviceLimits(
            is_gpu=True,
            fp64=True,
            memory=properties["totalGlobalMem"],
            allocation=properties["totalGlobalMem"],
            shares_host_memory=bool(properties["integrated"]),
            group_size=properties["maxThreadsPerBlock"],
            local_memory=properties["sharedMemPerBlock"],
        )
        self.versions = {"cupy": cupy.__version__, "cuda": ".".join(map(str, cupy.cuda.nvrtc.getVersion()))}

    @classmethod
    def preload(cls) -> None:
        with ThreadPoolExecutor() as pool:
            # The driver takes as long to start as these do to load.
            pool.submit(list_cuda)
            for library in ("cupy.cublas", "cupyx.scipy.fft"):
                importlib.import_module(library)

    def free_memory(self) -> int:
        return int(self._device.mem_info[0])

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        return cupy.empty(shape, dtype)

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
        count = math.prod(shape)
        memory = cupy.cuda.alloc_pinned_memory(count * np.dtype(dtype).itemsize)
        return np.frombuffer(memory, dtype, count).reshape(shape)

    def write(self, target: DeviceArray, source: HostArray) -> None:
        target.data.copy_from_host_async(source.ctypes.data, source.nbytes, self._stream)

    def read(self, target: HostArray, source: DeviceArray) -> None:
        source.data.copy_to_host_async(target.ctypes.data, target.nbytes, self._stream)

    def finish(self) -> None:
        self._stream.synchronize()

    def timed(self, launch: Launch) -> QueuedWork:
        self._start.record(self._stream)
        launch()
        self._stop.record(self._stream)
        return QueuedWork(lambda: bool(self._start.done), self._wait_for_seconds)

    def _wait_for_seconds(self) -> float:
        self._stop.synchronize()
        return float(cupy.cuda.get_elapsed_time(self._start, self._stop)) / 1000

    def _compile(self, source: str, name: str, group_size: int) -> Kernel:
        kernel = cupy.RawKernel(DIALECT + source, name, options=("--device-as-default-execution-space",))
        try:
            kernel.compile()
        except cupy.cuda.compiler.CompileException as error:
            raise KernelError.from_build(str(error)) from error
        return lambda groups, *arguments: kernel((groups,), (group_size,), arguments)


BACKEND = Cuda
