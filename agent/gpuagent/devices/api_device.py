"""What one API says about one device, before the APIs' views are joined."""

import re
from dataclasses import dataclass, field
from typing import Any

NVIDIA, AMD, INTEL = "NVIDIA", "AMD", "Intel"
PCI_VENDORS = {0x10DE: NVIDIA, 0x1002: AMD, 0x8086: INTEL}
UNKNOWN_DOMAIN = "????"


@dataclass
class ApiDevice:
    name: str
    vendor: str | None = None
    # The API's own address of the device.
    route: str = ""
    # NVIDIA's only, as "GPU-…" or "MIG-…". Other vendors' UUIDs repeat from machine to machine.
    uuid: str | None = None
    pci_address: str | None = None
    is_cpu: bool = False
    # Further fields of `report.Device`. None, 0 and "" mean unknown.
    facts: dict[str, Any] = field(default_factory=dict)
    # What this API knows to be wrong with the device.
    problem: str | None = None


@dataclass
class ApiListing:
    """One API's, or one OpenCL platform's, devices."""

    devices: list[ApiDevice] = field(default_factory=list)
    # Why the API gave no list.
    problem: str | None = None
    # The newest CUDA that the driver runs, as 12040 for 12.4.
    cuda_version: int | None = None


def pci_address(domain: int | None, bus: int, device: int, function: int = 0) -> str:
    return f"{UNKNOWN_DOMAIN if domain is None else f'{domain:04x}'}:{bus:02x}:{device:02x}.{function:x}"


def same_slot(one: str, other: str) -> bool:
    """Whole PCI addresses are compared, unless a driver does not tell the domain."""
    if UNKNOWN_DOMAIN in one + other:
        return one.partition(":")[2] == other.partition(":")[2]
    return one == other


def tidy(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())[:200]


def mig_profile(name: str) -> str | None:
    match = re.search(r"\bMIG (\S+)", name)
    return match[1] if match else None
