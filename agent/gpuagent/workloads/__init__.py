"""The interface that every workload, built in or a user's own, is written against."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, SupportsFloat

import numpy as np
from numpy.typing import DTypeLike

from gpuagent import report
from gpuagent.backends import Backend, DeviceArray, HostArray, UnsupportedError
from gpuagent.definitions import HEADLINE_PRECISIONS, PRECISIONS, BackendName, Precision

__all__ = ["Array", "Backend", "Call", "Case", "Check", "UnsupportedError", "Workload", "exact_check"]


Tuning = Mapping[str, int]
Checker = Callable[[HostArray], report.Check]
# The most that a run can hold.
LARGEST_ERROR = 1e15


class Check(report.Check):
    """A checker's verdict: the answer is right if `error` is within `tolerance`."""

    def __init__(self, method: str, error: SupportsFloat, tolerance: SupportsFloat) -> None:
        # An error that is not a number, as from an unwritten element, counts as the largest there is.
        size = abs(float(error))
        super().__init__(
            method=method, error=size if size < LARGEST_ERROR else LARGEST_ERROR, tolerance=float(tolerance)
        )


@dataclass(frozen=True)
class Case:
    precision: Precision
    size: int
    backend: BackendName

    @property
    def real(self) -> np.dtype[Any]:
        return np.dtype(PRECISIONS[self.precision].numpy_type)

    @property
    def roundoff(self) -> float:
        return float(np.finfo(self.real).eps) / 2


class Array(NamedTuple):
    shape: tuple[int, ...]
    dtype: DTypeLike

    @classmethod
    def of(cls, shape: int | Sequence[int], dtype: DTypeLike) -> Self:
        """From a shape in any form that NumPy takes."""
        return cls(tuple(np.atleast_1d(shape).tolist()), dtype)

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Call:
    """One execution of a case, ready to be queued."""

    # Queues the given range of the parts. Work in several parts can be spread over launches under a watchdog.
    launch: Callable[[range], object]
    parts: int = 1
    # Where `launch` leaves its answer elsewhere, these move it to the output array and spoil it, untimed.
    collect: Callable[[], object] = lambda: None
    poison: Callable[[], object] = lambda: None
    # The first parts' time predicts the whole call's. Otherwise candidates are raced on all of it.
    has_alike_parts: bool = True


class Workload(ABC):
    name: str
    unit: str
    version = 1
    sizes: Sequence[int]
    # The size for --quick; the default is the largest.
    quick_size: int | None = None
    # Measured on every GPU where it fits, however long it takes, so that all cards share a size.
    common_size: int | None = None
    # A CPU's default sizes end here, where larger ones would only repeat its rate.
    largest_cpu_size: int | None = None
    precisions: Sequence[Precision] = HEADLINE_PRECISIONS
    implementations: ClassVar[Mapping[BackendName, str]]
    gpu_only = False
    # A run takes the lowest first. A card that has reached its power cap keeps a lower clock for seconds
    # after, so what draws most comes last, and the next backend starts with what hardly feels the clock.
    measuring_order = 0
    has_end_to_end = True
    # Seconds after which sampling ends, steady or not.
    burst_limit = 0.25
    # A call overwrites its inputs, so the checked call starts from fresh ones.
    evolves = False
    # The checker no longer needs the host's inputs, so the answer may be downloaded over them.
    checker_drops_inputs = False
    # What the candidates are compiled from; a change to it ends the life of cached winners.
    source = ""

    @abstractmethod
    def work(self, case: Case) -> float: ...

    @abstractmethod
    def arrays(self, case: Case) -> Sequence[Array]:
        """The inputs, which are filled with seeded random values, and last the output."""

    @abstractmethod
    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call: ...

    @abstractmethod
    def checker(self, case: Case, *inputs: HostArray) -> Checker:
        """A function that judges the whole output on the host."""

    def prepare(self, case: Case, *inputs: HostArray) -> None:  # noqa: B027
        """Adjust the random inputs in place."""

    def candidates(self, backend: Backend, case: Case) -> Sequence[Tuning]:
        """Kernel parameters to try, the likeliest first. Raises UnsupportedError to skip the case."""
        return [{}]

    def scratch_bytes(self, case: Case) -> int:
        return 0


def ceil_div(count: int, step: int) -> int:
    return -(-count // step)


def exact_check(actual: HostArray, expected: HostArray) -> Check:
    return Check("elements that differ", np.count_nonzero(actual != expected), tolerance=0)
