"""What the built-in workloads have in common."""

from importlib.resources import files

from gpuagent.backends import KERNEL_BACKENDS
from gpuagent.definitions import OWN_KERNEL, WORKLOADS
from gpuagent.workloads import Case, Workload

# The implementations of a built-in workload, where it has no library to call.
OWN_KERNELS = dict.fromkeys(KERNEL_BACKENDS, OWN_KERNEL)


class BuiltIn(Workload):
    """A subclass in any module of this package is found by the name of its row in `WORKLOADS`."""

    def __init__(self) -> None:
        self.unit = WORKLOADS[self.name].unit

    def work(self, case: Case) -> float:
        return WORKLOADS[self.name].work(case.size, case.precision)

    def uses_own_kernel(self, case: Case) -> bool:
        return self.implementations[case.backend] == OWN_KERNEL


class MemoryBound(BuiltIn):
    """Measured beside GEMM, FFT and π, to whose time all of these together may add a third."""

    burst_limit = 0.08
    # Copies have no such time, and a simulation uploads its grid once for thousands of steps.
    has_end_to_end = False


def kernel_source(name: str) -> str:
    return files(__package__).joinpath(f"{name}.cl").read_text("utf-8")
