"""The forward 2-D complex FFT of an N×N matrix, out of place."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuagent.backends import Backend, DeviceArray, HostArray, UnsupportedError
from gpuagent.system.threads import Cores
from gpuagent.workloads import Array, Call, Case, Checker, Tuning
from gpuagent.workloads.built_in import OWN_KERNELS, BuiltIn, kernel_source
from gpuagent.workloads.fft_plan import FftPlan, nearest_sizes, plans
from gpuagent.workloads.host import probe_vector, project, projection_checker

# Enough to cut the slowest card's largest transform into launches that a watchdog lets through.
PARTS_A_PASS = 16


def _complex(case: Case) -> np.dtype[Any]:
    return np.result_type(case.real, np.complex64)


class Fft(BuiltIn):
    name = "fft"
    sizes = (256, 512, 1024, 2048, 4096, 8192)
    quick_size = common_size = 2048
    implementations = OWN_KERNELS | {"cuda": "cuFFT", "cpu": "SciPy"}
    checker_drops_inputs = True
    measuring_order = 2
    source = kernel_source("fft")

    def arrays(self, case: Case) -> Sequence[Array]:
        return [Array((case.size, case.size), _complex(case))] * 2

    def scratch_bytes(self, case: Case) -> int:
        """cuFFT's work area, or the output that SciPy allocates."""
        return 0 if self.uses_own_kernel(case) else self.arrays(case)[0].bytes

    def candidates(self, backend: Backend, case: Case) -> Sequence[Tuning]:
        if case.size < 2:
            raise UnsupportedError("an FFT needs N of 2 or more")
        if not self.uses_own_kernel(case):
            return [{}]
        below, above = nearest_sizes(case.size)
        if below != above:
            raise UnsupportedError(
                f"the OpenCL FFT needs an N with no prime factor above 7; the nearest are {below} and {above}"
            )
        return [plan._asdict() for plan in plans(case.size, _complex(case).itemsize, backend.limits)]

    def bind(self, backend: Backend, case: Case, tuning: Tuning, *arrays: DeviceArray) -> Call:
        if self.uses_own_kernel(case):
            return self._bind_kernels(backend, case, FftPlan(**tuning), *arrays)
        libraries = {"cuFFT": _bind_cufft, "SciPy": _bind_scipy}
        return libraries[self.implementations[case.backend]](backend, *arrays)

    def _bind_kernels(self, backend: Backend, case: Case, plan: FftPlan, *arrays: DeviceArray) -> Call:
        source, target = arrays
        n, dtype = case.size, _complex(case)
        roots = backend.keep(
            "roots", lambda: backend.upload(np.exp(-2j * np.pi / n * np.arange(n)).astype(dtype))
        )
        passes = plan.passes(n)
        kernels = []
        for step in passes:
            defines = step.defines(dtype.itemsize, backend.limits)
            kernels.append(backend.kernel(self.source, "fft", step.group_size, case.precision, **defines))

        def launch(parts: range) -> None:
            for index, (step, kernel) in enumerate(zip(passes, kernels, strict=True)):
                if groups := _groups_in(parts, index, step.groups):
                    kernel(len(groups), target if index else source, target, roots, np.uint32(groups.start))

        return Call(launch, parts=PARTS_A_PASS * len(passes), has_alike_parts=False)

    def checker(self, case: Case, *inputs: HostArray) -> Checker:
        # Y = F·X·F with F symmetric, so Y·v = F·(X·(F·v)): two 1-D transforms check the whole of Y.
        probe = probe_vector(case.size)
        expected = np.fft.fft(project(inputs[0], np.fft.fft(probe)))
        tolerance = 32 * (math.log2(case.size) + 1) * case.roundoff
        return projection_checker(probe, expected, case.size * math.sqrt(2 / 3), tolerance)


def _groups_in(parts: range, pass_index: int, groups: int) -> range:
    """Which of a pass's groups lie in these parts of the call."""
    start, stop = (part * groups // PARTS_A_PASS - pass_index * groups for part in (parts.start, parts.stop))
    return range(max(start, 0), min(stop, groups))


def _bind_cufft(backend: Backend, source: DeviceArray, target: DeviceArray) -> Call:
    from cupy.cuda import cufft
    from cupyx.scipy.fft import get_fft_plan

    backend.versions["cufft"] = str(cufft.getVersion())
    plan = backend.keep("plan", lambda: get_fft_plan(source, axes=(0, 1)))
    return Call(lambda _: plan.fft(source, target, cufft.CUFFT_FORWARD))


def _bind_scipy(backend: Backend, source: HostArray, target: HostArray) -> Call:
    import scipy.fft

    backend.versions["scipy"] = scipy.__version__
    answers: list[HostArray] = []

    def launch(_: range) -> None:
        # Freed first, so that the new output reuses its pages.
        answers.clear()
        answers.append(scipy.fft.fft2(source, workers=Cores.count))

    return Call(launch, collect=lambda: backend.write(target, answers.pop()), poison=answers.clear)
