"""Simulated machines: what their drivers would answer."""

import struct
import uuid
from dataclasses import replace

from gpuagent.devices import opencl
from gpuagent.devices.api_device import ApiDevice, ApiListing
from gpuagent.devices.discovery import identify
from gpuagent.devices.pci import Slot
from gpuagent.devices.probes import ProbeResults


def gpu_uuid(number, kind="GPU"):
    return f"{kind}-{uuid.UUID(int=number + 1)}"


def nvidia_card(number=0, name="NVIDIA H100 80GB HBM3", capability="9.0", sm_count=132, address=None):
    return ApiDevice(
        name=name,
        vendor="NVIDIA",
        uuid=gpu_uuid(number),
        pci_address=address or f"0000:{number + 1:02x}:00.0",
        facts={"compute_capability": capability, "sm_count": sm_count},
    )


def nvidia_slot(number=0, **changes):
    slot = Slot(
        f"0000:{number + 1:02x}:00.0", "NVIDIA", "10de:fff0", "", "nvidia", f"/dev/nvidia{number}", True
    )
    return replace(slot, **changes)


def nvidia_machine(cards, *, cuda=None, cuda_version=13000, **changes):
    """Every API lists `cards`; CUDA and OpenCL list `cuda` instead where that is given."""
    cuda = cards if cuda is None else cuda
    probed = ProbeResults(
        nvml=ApiListing(cards, cuda_version=cuda_version),
        cuda=ApiListing([replace(card, route=str(index)) for index, card in enumerate(cuda)]),
        opencl=[
            ApiListing([replace(card, uuid=None, route=f"0:{index}") for index, card in enumerate(cuda)])
        ],
        cupy_packages=["cupy-cuda13x"],
    )
    return replace(probed, **changes)


def opencl_platform(name, *devices, number=0):
    answers = [{"type": 4} | device for device in devices]
    api_devices = [opencl.describe(each, name, f"{number}:{index}") for index, each in enumerate(answers)]
    return ApiListing([api_device for api_device in api_devices if api_device])


def bus_info(domain, bus):
    return {"cl_khr_pci_bus_info": struct.pack("4I", domain, bus, 0, 0)}


def gpus(probed, machine="machine-1", state_dir=None):
    return identify(probed, machine, state_dir)[:-1]
