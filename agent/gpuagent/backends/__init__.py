"""Memory, compiler, launch and clock for one API each. No backend knows a workload.

A backend is a row in `definitions.BACKENDS`, and the module of that name here, whose `BACKEND` is its class.
Unless `devices.probes` has a probe for its API, the module's `list_devices()` returns a `ApiListing` of them.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuagent import report
from gpuagent.definitions import BACKENDS, DOUBLE, PRECISIONS, SINGLE, BackendName, Precision

HostArray = NDArray[Any]
# A CuPy array, an OpenCL buffer or a NumPy array, by backend.
DeviceArray = Any
Launch = Callable[[], object]
KERNEL_BACKENDS = [name for name, backend in BACKENDS.items() if backend.runs_kernels]


class UnsupportedError(Exception):
    """This device cannot do the case. The message is the reason for the skip."""


class KernelError(Exception):
    """A kernel does not build, or needs more of a resource than the device has."""

    @classmethod
    def from_build(cls, log: str) -> "KernelError":
        """Compilers bury their errors in a long log."""
        errors = [line for line in log.splitlines() if "error: " in line]
        return cls("; ".join(errors) or log)


@dataclass(frozen=True)
class DeviceLimits:
    is_gpu: bool
    fp64: bool
    memory: int
    allocation: int
    shares_host_memory: bool
    group_size: int = 1
    local_memory: int = 0
    registers: int | None = None


class Kernel(Protocol):
    def __call__(self, groups: int, *arguments: object) -> None:
        """Queue `groups` work-groups. Scalars are NumPy scalars."""


class KernelSource(NamedTuple):
    text: str
    name: str
    group_size: int


class QueuedWork(NamedTuple):
    """Queued work on the device's clock."""

    has_started: Callable[[], bool]
    wait_for_seconds: Callable[[], float]


class Backend(ABC):
    name: ClassVar[BackendName]
    limits: DeviceLimits

    def __init__(self, address: str, device: report.Device) -> None:
        self.device = device
        self.versions: dict[str, str] = {}
        self._kernels: dict[KernelSource, Kernel] = {}
        self._kept: dict[Hashable, object] = {}
        # While set, `kernel` gives what this returns, and compiles nothing.
        self.stand_in: Callable[[KernelSource], Kernel] | None = None

    @classmethod  # noqa: B027
    def preload(cls) -> None:
        """Load the driver and libraries ahead of the first case, without opening any device."""

    def free_memory(self) -> int | None:
        """None where the API does not say."""
        return None

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray: ...

    @abstractmethod
    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
        """Host memory that the device reaches at the full speed of its link."""

    @abstractmethod
    def write(self, target: DeviceArray, source: HostArray) -> None:
        """Queue an upload. `source` must stay as it is until `finish`."""

    @abstractmethod
    def read(self, target: HostArray, source: DeviceArray) -> None:
        """Queue a download. `target` holds it after `finish`."""

    @abstractmethod
    def finish(self) -> None: ...

    @abstractmethod
    def timed(self, launch: Launch) -> QueuedWork: ...

    @abstractmethod
    def _compile(self, source: str, name: str, group_size: int) -> Kernel: ...

    @property
    def runs_kernels(self) -> bool:
        return BACKENDS[self.name].runs_kernels

    @property
    def group_size(self) -> int:
        """A work-group size that suits simple kernels."""
        return min(256, self.limits.group_size)

    def kernel(
        self, source: str, name: str, group_size: int, precision: Precision = SINGLE, **defines: object
    ) -> Kernel:
        """Compile OpenCL C. `real` is the precision's type, and AT picks an element of a private vector."""
        scalar = PRECISIONS[precision].kernel_type
        if scalar is None:
            raise UnsupportedError(f"a kernel has no type for {precision}")
        macros: dict[str, object] = {
            "GROUP_SIZE": group_size,
            "FP64": int(precision == DOUBLE),
            "real": scalar,
        }
        macros |= {f"real{width}": f"{scalar}{width}" for width in (2, 4, 8, 16)}
        macros |= {"AT(vector, index)": "((real *)&(vector))[index]"} | defines
        header = "".join(f"#define {macro} {value}\n" for macro, value in macros.items())
        # CuPy saves the source in the locale's encoding, which NVRTC 11.7 to 12.6 resets to ASCII.
        text = f"{header}#line 1\n{source}".encode("ascii", "backslashreplace").decode()
        wanted = KernelSource(text, name, group_size)
        return (self.stand_in or self.compiled)(wanted)

    def compiled(self, source: KernelSource) -> Kernel:
        if source not in self._kernels:
            self._kernels[source] = self._compile(*source)
        return self._kernels[source]

    def upload(self, source: HostArray) -> DeviceArray:
        target = self.empty(source.shape, source.dtype)
        self.write(target, source)
        self.finish()
        return target

    def download(self, source: DeviceArray, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
        target = np.empty(shape, dtype)
        self.read(target, source)
        self.finish()
        return target

    def keep[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """Make a plan or a table once, and keep it until the case ends."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast(T, self._kept[key])

    def end_case(self) -> None:
        self._kept.clear()


def backend_class(name: BackendName) -> type[Backend]:
    return cast(type[Backend], importlib.import_module(f"{__name__}.{name}").BACKEND)
