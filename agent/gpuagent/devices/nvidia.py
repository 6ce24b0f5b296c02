"""Asks NVML, the CUDA driver and CuPy what they see. Each function runs in a process of its own."""

import ctypes
import sys
import uuid
import warnings
from collections.abc import Callable
from typing import Any

import pynvml

from gpuagent.devices import nvml
from gpuagent.devices.api_device import NVIDIA, ApiDevice, ApiListing, mig_profile, pci_address, tidy
from gpuagent.devices.pci import own_lanes

NO_DRIVER = "no NVIDIA driver library was found"
# CUdevice_attribute values, from cuda.h.
_CLOCK_KHZ, _SM_COUNT, _WATCHDOG, _MEMORY_KHZ, _BUS_BITS, _MAJOR, _MINOR = 13, 16, 17, 36, 37, 75, 76
_PCI_DOMAIN, _PCI_BUS, _PCI_DEVICE = 50, 33, 34


def list_nvml() -> ApiListing:
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        absent = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
        return ApiListing(problem=NO_DRIVER if absent else f"NVML says: {error}")
    devices = [api_device for index in range(count) for api_device in _describe_nvml(index)]
    return ApiListing(devices, cuda_version=nvml.ask("SystemGetCudaDriverVersion"))


def _describe_nvml(index: int) -> list[ApiDevice]:
    """The card, or its MIG slices. A card that NVML cannot open is left to the PCI bus to report."""
    handle = nvml.get("HandleByIndex", index)
    if handle is None:
        return []
    pci = nvml.get("PciInfo", handle)
    capability = nvml.get("CudaComputeCapability", handle)
    address = pci and pci_address(pci.domain, pci.bus, pci.device)
    shared = {
        "driver": tidy(nvml.ask("SystemGetDriverVersion") or ""),
        "pci_id": pci and f"{pci.pciDeviceId & 0xFFFF:04x}:{pci.pciDeviceId >> 16:04x}",
        "compute_capability": capability and ".".join(map(str, capability)),
        "clock_mhz": nvml.get("MaxClockInfo", handle, pynvml.NVML_CLOCK_SM),
        "pcie_max_generation": nvml.get("MaxPcieLinkGeneration", handle),
        # NVML's maximum is cut to the slot's, and would hide a narrow one.
        "pcie_max_width": own_lanes(address) or nvml.get("MaxPcieLinkWidth", handle),
    }
    card = _api_device(handle, address, shared | _whole_card_facts(handle))
    mig_mode = nvml.get("MigMode", handle)
    if not mig_mode or mig_mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
        return [card]
    card.problem = (
        "MIG is on, and there is no slice to use. Create one with `nvidia-smi mig -cgi PROFILE -C`, "
        "or turn MIG off with `nvidia-smi -mig 0`"
    )
    places = range(nvml.get("MaxMigDeviceCount", handle) or 0)
    slices = [nvml.get("MigDeviceHandleByIndex", handle, place) for place in places]
    return [_slice(each, address, shared) for each in slices if each is not None] or [card]


def _whole_card_facts(handle: object) -> dict[str, Any]:
    memory_mhz = nvml.get("MaxClockInfo", handle, pynvml.NVML_CLOCK_MEM) or 0
    return {
        "memory_bandwidth": _bandwidth(memory_mhz * 1e6, nvml.get("MemoryBusWidth", handle) or 0),
        "power_limit_watts": (nvml.get("EnforcedPowerLimit", handle) or 0) / 1000,
        "default_power_limit_watts": (nvml.get("PowerManagementDefaultLimit", handle) or 0) / 1000,
    }


def _slice(handle: object, address: str | None, shared: dict[str, Any]) -> ApiDevice:
    attributes = nvml.get("Attributes", handle)
    api_device = _api_device(handle, address, shared)
    api_device.facts["sm_count"] = attributes and attributes.multiprocessorCount
    api_device.facts["partition"] = mig_profile(api_device.name) or "MIG"
    return api_device


def _api_device(handle: object, address: str | None, facts: dict[str, Any]) -> ApiDevice:
    memory = nvml.get("MemoryInfo", handle)
    return ApiDevice(
        name=tidy(nvml.get("Name", handle) or ""),
        vendor=NVIDIA,
        uuid=nvml.get("UUID", handle),
        pci_address=address,
        facts=facts | {"memory_bytes": memory and memory.total},
    )


def list_cuda() -> ApiListing:
    """The driver's own list. It has CuPy's order, and is there before any CuPy is installed."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return ApiListing(problem=NO_DRIVER)
    version = _integer(driver.cuDriverGetVersion)
    if status := driver.cuInit(0):
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(name))
        problem = f"the CUDA driver says {name.value.decode() if name.value else status}"
        return ApiListing(problem=problem, cuda_version=version)
    devices = [_describe_cuda(driver, ordinal) for ordinal in range(_integer(driver.cuDeviceGetCount))]
    return ApiListing(devices, cuda_version=version)


def _describe_cuda(driver: ctypes.CDLL, ordinal: int) -> ApiDevice:
    device = _integer(driver.cuDeviceGet, ordinal)

    def attribute(number: int) -> int:
        return _integer(driver.cuDeviceGetAttribute, number, device)

    text, raw_uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    memory = ctypes.c_size_t()
    driver.cuDeviceGetName(text, len(text), device)
    driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
    # Only the second version tells a MIG slice from its card; drivers before CUDA 9.2 have neither.
    if get_uuid := getattr(driver, "cuDeviceGetUuid_v2", None) or getattr(driver, "cuDeviceGetUuid", None):
        get_uuid(raw_uuid, device)
    name = tidy(text.value.decode(errors="replace"))
    return ApiDevice(
        name=name,
        vendor=NVIDIA,
        route=str(ordinal),
        uuid=format_uuid(raw_uuid.raw, name),
        pci_address=pci_address(attribute(_PCI_DOMAIN), attribute(_PCI_BUS), attribute(_PCI_DEVICE)),
        facts={
            "sm_count": attribute(_SM_COUNT),
            "compute_capability": f"{attribute(_MAJOR)}.{attribute(_MINOR)}",
            "partition": mig_profile(name),
            "clock_mhz": attribute(_CLOCK_KHZ) / 1000,
            "memory_bytes": memory.value,
            "memory_bandwidth": _bandwidth(attribute(_MEMORY_KHZ) * 1e3, attribute(_BUS_BITS)),
            "watchdog": bool(attribute(_WATCHDOG)),
        },
    )


def format_uuid(raw: bytes, name: str) -> str | None:
    """As NVML spells it."""
    return f"{'MIG' if mig_profile(name) else 'GPU'}-{uuid.UUID(bytes=raw)}" if any(raw) else None


def _integer(query: Callable[..., int], *arguments: int) -> int:
    value = ctypes.c_int()
    query(ctypes.byref(value), *arguments)
    return value.value


def _bandwidth(memory_hertz: float, bus_bits: int) -> float:
    return 2 * memory_hertz * bus_bits / 8


def load_cupy() -> ApiListing:
    """Whether CuPy imports and finds its compiler. It lists nothing and compiles nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            import cupy

            compiler, _ = cupy.cuda.nvrtc.getVersion()
            own = cupy.cuda.driver.get_build_version() // 1000
    except Exception as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip("=- ")]
        cause = lines[-1] if "Original error" in str(error) else "".join(lines[:1])
        return ApiListing(problem=tidy(cause) or type(error).__name__)
    if compiler != own:
        return ApiListing(problem=f"it is built for CUDA {own}, and finds the libraries of CUDA {compiler}")
    return ApiListing()
