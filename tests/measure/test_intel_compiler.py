"""Every kernel through Intel's real compiler, with the source and options that the backend gives a driver."""

import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pyopencl as cl
import pytest

from gpuagent.backends.opencl import OpenCl
from gpuagent.timing import stopwatch
from gpuagent.timing.integrity.comparer import Comparer
from gpuagent.workloads import Case
from gpuagent.workloads.registry import BUILT_IN, UserFile, load

# Work-group size, and the precisions that the hardware has.
CHIPS = {"skl": (256, ("fp32", "fp64")), "dg2": (1024, ("fp32",))}
LOCAL_MEMORY = 65536


@pytest.fixture
def builds(monkeypatch):
    """What is asked of the driver's compiler, which does not run."""
    asked = []

    def program(_, source):
        return SimpleNamespace(build=lambda options=(): asked.append((source, " ".join(options))))

    monkeypatch.setattr(cl, "Program", program)
    monkeypatch.setattr(cl, "Kernel", lambda *_: None)
    return asked


def ask_for_every_kernel(backend, precision, example):
    for workload in (*BUILT_IN.values(), example):
        if precision in workload.precisions:
            case = Case(precision, 256, "opencl")
            arrays = [backend.empty(*array) for array in workload.arrays(case)]
            for tuning in workload.candidates(backend, case):
                workload.bind(backend, case, tuning, *arrays)
            backend.end_case()
    Comparer(backend, Case(precision, 1, "opencl").real).kernel("compare")
    backend.kernel(stopwatch.SOURCE, "evict", backend.group_size)
    backend.kernel(stopwatch.SOURCE, "hold", 1)


@pytest.mark.parametrize("chip", CHIPS)
def test_every_kernel_builds_for_intel_graphics(cpu, builds, chip, tmp_path, request):
    group_size, precisions = CHIPS[chip]
    backend = OpenCl(cpu.routes["opencl"], cpu.facts)
    backend.limits = replace(backend.limits, is_gpu=True, group_size=group_size, local_memory=LOCAL_MEMORY)
    example = load(UserFile("mod2.py", (request.config.rootpath / "examples/mod2.py").read_text("utf-8")))
    for precision in precisions:
        ask_for_every_kernel(backend, precision, example)

    sources = list((request.config.rootpath / "agent").rglob("*.cl"))
    assert sources
    for path in sources:
        last_lines = path.read_text("utf-8").encode("ascii", "backslashreplace").decode()[-80:]
        assert any(source.endswith(last_lines) for source, _ in builds), f"{path.name} is not built"

    for source, options in builds:
        (tmp_path / "kernel.cl").write_text(source)
        command = ["ocloc", "compile", "-file", "kernel.cl", "-device", chip, "-options", options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
