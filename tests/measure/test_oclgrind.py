import os
import subprocess
import sys

import pytest

GIB = 2**30
# Unoptimised, every access in the source happens, and Oclgrind's compiler takes seconds instead of minutes.
# Fermi has only OpenCL C 1.1.
CHECKS = ("--data-races", "--check-api", "--build-options", "-cl-opt-disable -cl-std=CL1.1")
# Compute capability, work-group size, local memory, memory.
LIMITS = {
    "GT 720 and GTX 960M": ("3.5", 1024, 49152, GIB),
    "GTX 580": ("2.0", 1024, 49152, 3 * GIB // 2),
    "smallest": ("2.0", 256, 16384, GIB),
}


@pytest.mark.parametrize(
    ("card", "precision"),
    [
        ("GT 720 and GTX 960M", "fp32"),
        ("GT 720 and GTX 960M", "fp64"),
        ("GTX 580", "fp64"),
        ("smallest", "fp32"),
    ],
)
def test_kernels_have_no_race_and_stay_in_bounds(card, precision, tmp_path, request):
    capability, group_size, local_memory, memory = LIMITS[card]
    log = tmp_path / "oclgrind.log"
    limits = f"--max-wgsize {group_size} --local-mem-size {local_memory} --global-mem-size {memory}"
    script = [sys.executable, "-m", "tests.measure.under_oclgrind", capability, precision]
    done = subprocess.run(
        ["oclgrind", *CHECKS, *limits.split(), "--log", log, *script],
        capture_output=True,
        text=True,
        env=os.environ | {"PYOPENCL_NO_CACHE": "1"},
        cwd=request.config.rootpath,
    )
    assert done.returncode == 0, done.stderr
    assert log.read_text() == ""
    assert int(done.stdout) >= 14
