"""The smallest real computation on a backend, to prove a route. Run it in a child process."""

from pathlib import Path
from typing import Literal

import numpy as np

from gpuagent.backends import Backend, backend_class
from gpuagent.backends.environment import prepare_environment
from gpuagent.definitions import BackendName
from gpuagent.devices import LocalDevice
from gpuagent.devices.api_device import tidy
from gpuagent.devices.telemetry import busy_reason
from gpuagent.workloads.tensor_cores import tensor_precisions, why_no_library

Level = Literal["ok", "note", "problem"]
_KERNEL = "__kernel void mark(__global int *out) { out[0] = 42; }"


def try_route(device: LocalDevice, backend: BackendName, state_dir: Path) -> tuple[Level, str]:
    prepare_environment(state_dir)
    if reason := busy_reason(device):
        return "note", f"Not tried, because {reason}."
    try:
        opened = backend_class(backend)(device.routes[backend], device.facts)
        is_right = _runs_a_kernel(opened) and (backend != "cuda" or _runs_cublas_and_cufft())
    except Exception as error:
        return "problem", f"A test kernel failed: {type(error).__name__}: {tidy(str(error))}"
    if not is_right:
        return "problem", "A test kernel gave a wrong answer."
    if backend == "cuda" and tensor_precisions(device.facts) and (reason := why_no_library(opened)):
        return "note", f"A test kernel ran, but {reason}."
    return "ok", "A test kernel ran."


def _runs_a_kernel(backend: Backend) -> bool:
    answer = backend.upload(np.zeros(1, np.int32))
    backend.kernel(_KERNEL, "mark", group_size=1)(1, answer)
    return bool(backend.download(answer, (1,), np.int32)[0] == 42)


def _runs_cublas_and_cufft() -> bool:
    import cupy

    ones = cupy.ones((4, 4), np.float32)
    return bool(cupy.fft.fft2(ones @ ones).get()[0, 0] == 64)
