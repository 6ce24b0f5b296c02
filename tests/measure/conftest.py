import os
import subprocess
import sys
import uuid
from functools import cache

import pytest

from gpuagent.backends import KERNEL_BACKENDS, backend_class
from gpuagent.devices.discovery import discover
from gpuagent.devices.telemetry import Sensors
from gpuagent.timing import cores, stopping
from gpuagent.timing.context import WorkerContext
from gpuagent.workloads import Workload
from gpuagent.workloads.built_in import MemoryBound
from gpuagent.workloads.tensor_cores import tensor_precisions


@cache
def devices():
    found = discover("test-machine")
    assert "opencl" in found[-1].routes, f"the tests need PoCL: {found[-1].missing}"
    for device in found[:-1]:
        assert device.routes, device.facts.unreachable
    return found


def pytest_generate_tests(metafunc):
    """`context` runs a test on every backend of every device here; `kernel_context` on those with kernels."""
    for name in {"context", "kernel_context"} & set(metafunc.fixturenames):
        routes = [
            pytest.param((index, backend), id=f"{device.facts.kind}{index}-{backend}")
            for index, device in enumerate(devices())
            for backend in device.routes
            if backend in KERNEL_BACKENDS or name == "context"
        ]
        metafunc.parametrize(name, routes, indirect=True)
    if "tensor_context" in metafunc.fixturenames:
        cards = [
            pytest.param((index, "cuda"), id=f"gpu{index}")
            for index, device in enumerate(devices())
            if "cuda" in device.routes and tensor_precisions(device.facts)
        ]
        metafunc.parametrize("tensor_context", cards, indirect=True)


@pytest.fixture(scope="session")
def open_context(tmp_path_factory):
    @cache
    def opener(index, backend):
        device = devices()[index]
        opened = backend_class(backend)(device.routes[backend], device.facts)
        return WorkerContext(opened, Sensors(device), tmp_path_factory.mktemp("state"))

    return opener


def _context(request, open_context, monkeypatch):
    for kind in (Workload, MemoryBound):
        monkeypatch.setattr(kind, "burst_limit", 0.002)
    monkeypatch.setattr(cores, "SHORTEST_WATCH", 0)
    monkeypatch.setattr(stopping, "SETTLING_TIME", 0)
    opened = open_context(*request.param)
    yield opened
    opened.backend.end_case()


context = pytest.fixture(_context, name="context")
kernel_context = pytest.fixture(_context, name="kernel_context")
tensor_context = pytest.fixture(_context, name="tensor_context")


@pytest.fixture
def cpu():
    return devices()[-1]


class Agent:
    """The real command, as a machine of its own."""

    def __init__(self, home):
        self.home = home
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GPUAGENT_")}
        self.environment = inherited | {
            "GPUAGENT_HOME": str(home),
            "GPUAGENT_MACHINE_ID": str(uuid.uuid4()),
            "PYTHONUTF8": "1",
        }

    def start(self, *arguments, share=True):
        # Other tests load the CPU.
        if share and arguments[0] == "run":
            arguments = (*arguments, "--share")
        command = [sys.executable, "-m", "gpuagent", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            command, env=self.environment, encoding="utf-8", start_new_session=True, **pipes
        )

    def __call__(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            output = process.communicate(timeout=200)
        return subprocess.CompletedProcess(arguments, process.returncode, *output)


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path / "home")
