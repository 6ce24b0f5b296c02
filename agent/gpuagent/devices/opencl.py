"""Asks every OpenCL platform for its devices, and undoes each vendor's way of describing them."""

import ctypes
import os
import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpuagent.devices.api_device import (
    AMD,
    INTEL,
    NVIDIA,
    ApiDevice,
    ApiListing,
    mig_profile,
    pci_address,
    tidy,
)
from gpuagent.devices.nvidia import format_uuid

_TYPE_CPU, _TYPE_GPU = 2, 4
_MOST_RDNA_PAIRS = 48
_COMMON_QUERIES = (
    "name",
    "vendor",
    "type",
    "version",
    "driver_version",
    "max_compute_units",
    "max_clock_frequency",
    "global_mem_size",
)
_EXTENSION_QUERIES = {
    "cl_nv_device_attribute_query": (
        "compute_capability_major_nv",
        "compute_capability_minor_nv",
        "kernel_exec_timeout_nv",
        "pci_domain_id_nv",
        "pci_bus_id_nv",
        "pci_slot_id_nv",
    ),
    # ROCm answers these without always listing their extension.
    "cl_amd_": ("board_name_amd", "topology_amd"),
}
# PyOpenCL wraps neither CL_DEVICE_PCI_BUS_INFO_KHR nor CL_DEVICE_UUID_KHR. Both are 16 bytes.
_RAW_QUERIES = {"cl_khr_pci_bus_info": 0x410F, "cl_khr_device_uuid": 0x106A}
_VENDOR_NAMES = {NVIDIA: r"nvidia|geforce", AMD: r"\bamd\b|advanced micro|radeon|^gfx", INTEL: r"intel"}
# These run on top of Vulkan or Direct3D, and make up their count of compute units.
_TRANSLATORS = re.compile(r"clvk|OpenCLOn12|\bzink\b")
_MESA = re.compile(r"rusticl|Clover")
# How PoCL names its target when its compiler is older than the CPU. It then builds no kernel.
_UNKNOWN_CPU = re.compile(r"PoCL HSTR: \w+-x86_64-.*-generic$")
_SOFTWARE_RENDERERS = re.compile(r"llvmpipe|SwiftShader|Basic Render Driver")


def list_opencl() -> list[ApiListing]:
    """One listing a platform, vendors' own platforms first. Runs in a process of its own."""
    try:
        import pyopencl
    except ImportError as error:
        return [ApiListing(problem=f"PyOpenCL does not load: {tidy(str(error))}")]
    try:
        platforms = pyopencl.get_platforms()
    except pyopencl.Error:
        return []
    listings = []
    for number in sorted(range(len(platforms)), key=lambda number: _directness(platforms[number].name)):
        platform = platforms[number]
        try:
            answers = [_query(device) for device in platform.get_devices()]
        except pyopencl.Error:
            continue  # A driver without its card.
        listed = [describe(each, platform.name, f"{number}:{index}") for index, each in enumerate(answers)]
        listings.append(ApiListing([device for device in listed if device]))
    return listings


def _directness(platform: str) -> int:
    if _TRANSLATORS.search(platform):
        return 2
    return 1 if _MESA.search(platform) else 0


def _query(device: Any) -> dict[str, Any]:
    """Whatever a driver or a binding raises for one query costs that answer alone."""
    answers = {}
    extensions = ""
    with suppress(Exception):
        extensions = device.extensions
    extra = [name for key, names in _EXTENSION_QUERIES.items() if key in extensions for name in names]
    for name in (*_COMMON_QUERIES, *extra):
        with suppress(Exception):
            answers[name] = getattr(device, name)
    for extension, number in _RAW_QUERIES.items():
        if extension in extensions:
            with suppress(Exception):
                answers[extension] = raw_query(device.int_ptr, number)
    return answers


def raw_query(device_pointer: int, number: int) -> bytes | None:
    from pyopencl import _cl

    loader = ctypes.CDLL(loader_of(Path(_cl.__file__)))
    answer = ctypes.create_string_buffer(16)
    status = loader.clGetDeviceInfo(
        ctypes.c_void_p(device_pointer), number, ctypes.c_size_t(16), answer, None
    )
    return None if status else answer.raw


def loader_of(extension_module: Path) -> str:
    """The library that leads to the very OpenCL loader that PyOpenCL is linked with."""
    if extension_module.suffix != ".pyd":
        return str(extension_module)
    # Windows looks for a function in the named library alone. A wheel brings its loader under a new name.
    bundled = extension_module.parent.with_name("pyopencl.libs").glob("[Oo]pen[Cc][Ll]*.dll")
    return str(next(bundled, "OpenCL.dll"))


def describe(answers: Mapping[str, Any], platform: str, route: str) -> ApiDevice | None:
    """None for what is neither a GPU nor the CPU."""
    reported = tidy(answers.get("name", ""))
    if not answers["type"] & (_TYPE_CPU | _TYPE_GPU) or _SOFTWARE_RENDERERS.search(reported):
        return None
    vendor = _vendor(tidy(answers.get("vendor", "")), reported)
    name, chip = _name_and_chip(reported, tidy(answers.get("board_name_amd", "")))
    major, minor = answers.get("compute_capability_major_nv"), answers.get("compute_capability_minor_nv")
    raw_uuid, watchdog = answers.get("cl_khr_device_uuid"), answers.get("kernel_exec_timeout_nv")
    cannot_compile = _UNKNOWN_CPU.search(tidy(answers.get("version", "")))
    return ApiDevice(
        name=name,
        vendor=vendor,
        route=route,
        uuid=format_uuid(raw_uuid, name) if raw_uuid and major else None,
        pci_address=_pci_address(answers),
        is_cpu=not answers["type"] & _TYPE_GPU,
        problem="The installed PoCL is too old to compile for this CPU" if cannot_compile else None,
        facts={
            "sm_count": _compute_units(answers.get("max_compute_units", 0), reported, platform),
            "driver": tidy(answers.get("driver_version", "")),
            "chip": chip,
            "compute_capability": f"{major}.{minor}" if major and minor is not None else None,
            "partition": mig_profile(name),
            "clock_mhz": answers.get("max_clock_frequency"),
            "memory_bytes": answers.get("global_mem_size"),
            "watchdog": None if watchdog is None else bool(watchdog),
        },
    )


def _vendor(reported: str, name: str) -> str | None:
    # A translating platform gives its own maker as the vendor, so the device's name comes first.
    for text in (name, reported):
        for vendor, pattern in _VENDOR_NAMES.items():
            if re.search(pattern, text, re.IGNORECASE):
                return vendor
    return reported or None


def _name_and_chip(name: str, board: str) -> tuple[str, str | None]:
    # Mesa appends versions that change with every upgrade: "(radeonsi, renoir, LLVM 18.1.8, DRM 3.54, …)".
    if mesa := re.fullmatch(r"(.*?) \((?:radeonsi, )?(?:(\w+), )?[^()]*\b(?:DRM|LLVM) .*\)", name):
        return mesa[1], mesa[2] and mesa[2].lower()
    # AMD's runtime gives the chip as the name: "Tahiti", "gfx90a:sramecc+:xnack-".
    if board or name.startswith("gfx"):
        chip = name.partition(":")[0]
        return board or chip, chip
    return name, None


def _compute_units(reported: int, name: str, platform: str) -> int | None:
    if _TRANSLATORS.search(f"{platform} {name}"):
        return None
    # On RDNA 1 to 4, AMD's runtime counts work-group processors of two CUs each.
    if re.match(r"gfx(10|11|120)", name):
        in_pairs = reported <= _MOST_RDNA_PAIRS and os.environ.get("GPU_ENABLE_WGP_MODE") != "0"
        return reported * 2 if in_pairs else reported
    # How it counts on later chips is not known.
    return None if name.startswith("gfx1") else reported


def _pci_address(answers: Mapping[str, Any]) -> str | None:
    if raw := answers.get("cl_khr_pci_bus_info"):
        return pci_address(*struct.unpack("4I", raw))
    if "pci_bus_id_nv" in answers:
        device, function = divmod(answers.get("pci_slot_id_nv", 0), 8)
        return pci_address(answers.get("pci_domain_id_nv"), answers["pci_bus_id_nv"], device, function)
    if topology := answers.get("topology_amd"):
        # The bus is a signed byte.
        return pci_address(None, topology.bus & 0xFF, topology.device, topology.function)
    return None
