"""Asks every API at once, each in a child process with a deadline."""

import contextlib
import importlib.util
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from gpuagent.definitions import BACKENDS, BackendName
from gpuagent.devices import nvidia, opencl, pci
from gpuagent.devices.api_device import AMD, INTEL, ApiDevice, ApiListing
from gpuagent.devices.cupy_choice import Wheel, choose_wheel, installed_cupy
from gpuagent.devices.windows_adapters import list_windows_adapters
from gpuagent.system.child import ChildHungError, ChildLostError, start_call
from gpuagent.system.wsl import is_wsl

# Eight cards without persistence mode can take half of this to wake.
DEADLINE = 40.0
# What CUDA_VISIBLE_DEVICES is to NVIDIA's cards.
_MASKS = {"ROCR_VISIBLE_DEVICES": AMD, "GPU_DEVICE_ORDINAL": AMD, "ZE_AFFINITY_MASK": INTEL}


@dataclass(frozen=True)
class ProbeResults:
    nvml: ApiListing = field(default_factory=ApiListing)
    cuda: ApiListing = field(default_factory=ApiListing)
    opencl: list[ApiListing] = field(default_factory=list)
    slots: list[pci.Slot] = field(default_factory=list)
    cupy_packages: list[str] = field(default_factory=list)
    cupy_problem: str | None = None
    confined: bool = False
    wsl: bool = False
    cuda_visible_devices: str | None = None
    masked_vendors: frozenset[str] = frozenset()
    # Those without a probe here, whose modules list their own devices.
    further_backends: dict[BackendName, ApiListing] = field(default_factory=dict)

    @property
    def listings(self) -> list[tuple[str, ApiListing]]:
        """Each with the name of its API, the most trusted first."""
        platforms = [("opencl", platform) for platform in self.opencl]
        return [("nvml", self.nvml), ("cuda", self.cuda), *platforms, *self.further_backends.items()]

    @property
    def cuda_version(self) -> int:
        return self.cuda.cuda_version or self.nvml.cuda_version or 0

    @property
    def opencl_devices(self) -> list[ApiDevice]:
        return [device for platform in self.opencl for device in platform.devices]

    @property
    def capabilities(self) -> list[str]:
        """NVML's list counts too, because it includes cards hidden from this job."""
        known = [card.facts.get("compute_capability") for card in self.nvml.devices + self.cuda.devices]
        return list(filter(None, known))

    @property
    def wheel(self) -> Wheel | None:
        """The CuPy to install."""
        working = [] if self.cupy_problem else self.cupy_packages
        return choose_wheel(self.capabilities, self.cuda_version, working)


def probe_apis() -> ProbeResults:
    probes: dict[str, Callable[[], object]] = {
        "CUDA": nvidia.list_cuda,
        "OpenCL": opencl.list_opencl,
        "NVML": nvidia.list_nvml,
    }
    further = [name for name, backend in BACKENDS.items() if name != "cpu" and backend.title not in probes]
    probes |= {name: partial(_list_with_backend, name) for name in further}
    if importlib.util.find_spec("cupy"):
        probes = {"CuPy": nvidia.load_cupy} | probes
    answers = ask_all(probes, DEADLINE)
    platforms = answers["OpenCL"] if isinstance(answers["OpenCL"], list) else [answers["OpenCL"]]
    return ProbeResults(
        nvml=answers["NVML"],
        cuda=answers["CUDA"],
        opencl=platforms,
        slots=pci.list_slots() or list_windows_adapters(),
        cupy_packages=installed_cupy(),
        cupy_problem=answers.get("CuPy", ApiListing()).problem,
        confined=pci.is_confined(),
        wsl=is_wsl(),
        cuda_visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
        masked_vendors=frozenset(vendor for name, vendor in _MASKS.items() if name in os.environ),
        further_backends={name: answers[name] for name in further},
    )


def _list_with_backend(name: BackendName) -> object:
    try:
        return importlib.import_module(f"gpuagent.backends.{name}").list_devices()
    except ImportError as error:
        return ApiListing(problem=str(error))


def ask_all(probes: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, Any]:
    """Each probe's answer, or a listing that says how it was lost."""
    deadline = time.monotonic() + seconds
    answers = {}
    with contextlib.ExitStack() as stack:
        children = {name: start_call(probe) for name, probe in probes.items()}
        for child in children.values():
            # A driver takes a while to let go of a card, and nothing needs to wait for that.
            stack.callback(child.kill, wait=False)
        for name, child in children.items():
            try:
                answers[name] = child.receive(deadline - time.monotonic())
            except ChildHungError:
                answers[name] = ApiListing(problem=f"{name} gave no answer for {seconds:.0f} s")
            except ChildLostError as error:
                answers[name] = ApiListing(problem=f"{name} {error}")
    return answers
