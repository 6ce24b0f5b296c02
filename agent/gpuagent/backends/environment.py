"""The environment variables under which a backend's libraries are loaded."""

import os
from pathlib import Path

from gpuagent.devices.cpu import usable_cores

# Each of these silently changes the arithmetic or its speed when a user's shell sets it otherwise.
NEUTRAL_SETTINGS = {
    "PYOPENCL_BUILD_OPTIONS": "",
    "CUDA_LAUNCH_BLOCKING": "0",
    "CUPY_CUDA_COMPILE_WITH_DEBUG": "0",
    "CUPY_TF32": "0",
    "CUBLAS_EMULATE_SINGLE_PRECISION": "0",
    "CUBLAS_EMULATE_DOUBLE_PRECISION": "0",
}
# These are neutral only when unset: a TF32 override of 0 would also turn the tf32 cases into fp32.
REMOVED_SETTINGS = ("CUBLAS_WORKSPACE_CONFIG", "NVIDIA_TF32_OVERRIDE")


def prepare_environment(state_dir: Path) -> None:
    """For a child process, before it imports CuPy or PyOpenCL."""
    os.environ.update(NEUTRAL_SETTINGS, CUPY_CACHE_DIR=str(state_dir / "cupy"))
    for name in REMOVED_SETTINGS:
        os.environ.pop(name, None)
    # PyOpenCL's cache is an unsynced SQLite file in the home folder, and a damaged one fails every kernel.
    # Drivers keep compiled kernels themselves.
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    os.environ["POCL_MAX_PTHREAD_COUNT"] = os.environ["POCL_CPU_MAX_CU_COUNT"] = str(usable_cores())
