"""The graphics cards that the operating system sees, with or without a driver for them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from gpuagent.devices.api_device import NVIDIA, PCI_VENDORS, tidy
from gpuagent.system.files import read_fact

_GRAPHICS_CLASSES = ("0x0300", "0x0302", "0x0380")
_AMD_ACCELERATOR = ("0x1200", "0x1002")
_CONTAINER_FILES = (".dockerenv", "run/.containerenv")
_CONFINING_VARIABLES = (
    "container",
    "KUBERNETES_SERVICE_HOST",
    "APPTAINER_CONTAINER",
    "SINGULARITY_CONTAINER",
    "SLURM_JOB_ID",
    "PBS_JOBID",
    "LSB_JOBID",
)


@dataclass(frozen=True)
class Slot:
    address: str | None
    vendor: str
    # Vendor and device numbers, "10de:1288". Unlike a name, no driver changes them.
    model: str
    name: str = ""
    kernel_driver: str | None = None
    # The device file that programs open, and whether this process may.
    node: str | None = None
    accessible: bool = False


def list_slots(root: Path = Path("/")) -> list[Slot]:
    """Linux; elsewhere the list is empty."""
    slots = []
    for folder in sorted(root.glob("sys/bus/pci/devices/*")):
        maker = read_fact(folder / "vendor")
        if is_graphics(read_fact(folder / "class")[:6], maker):
            model = f"{maker[2:]}:{read_fact(folder / 'device')[2:]}"
            slots.append(_slot(root, folder, PCI_VENDORS[int(maker, 16)], model))
    return slots


def is_graphics(kind: str, maker: str) -> bool:
    """By PCI class and vendor, as "0x0300" and "0x10de". Other makers' chips only drive a screen."""
    is_gpu = kind in _GRAPHICS_CLASSES or (kind, maker) == _AMD_ACCELERATOR
    return is_gpu and int(maker or "0", 16) in PCI_VENDORS


def _slot(root: Path, folder: Path, vendor: str, model: str) -> Slot:
    driver = (folder / "driver").resolve().name if (folder / "driver").exists() else None
    if vendor == NVIDIA:
        information = read_fact(root / "proc/driver/nvidia/gpus" / folder.name / "information")
        nodes = [f"dev/nvidia{minor}" for minor in re.findall(r"Device Minor:\s*(\d+)", information)]
    else:
        nodes = [f"dev/dri/{node.name}" for node in folder.glob("drm/renderD*")]
    return Slot(
        address=folder.name,
        vendor=vendor,
        model=model,
        kernel_driver=driver,
        node=f"/{nodes[0]}" if nodes else None,
        accessible=bool(nodes) and os.access(root / nodes[0], os.R_OK | os.W_OK),
    )


def own_lanes(address: str | None, root: Path = Path("/")) -> int | None:
    """The widest link that the card itself can make, whatever its slot. Linux only."""
    width = read_fact(root / f"sys/bus/pci/devices/{address}/max_link_width")
    # A card that is powered down reads as 63 or 255.
    return int(width) if width in ("1", "2", "4", "8", "16") else None


def is_confined(root: Path = Path("/")) -> bool:
    """In a container or a scheduler's job the bus also shows cards that were given to others."""
    return any((root / name).exists() for name in _CONTAINER_FILES) or any(
        name in os.environ for name in _CONFINING_VARIABLES
    )


def model_name(model: str, root: Path = Path("/")) -> str:
    """From the system's PCI database, if any: "GK208B [GeForce GT 720]" gives the part in brackets."""
    maker, device = model.split(":")
    database = read_fact(root / "usr/share/misc/pci.ids") or read_fact(root / "usr/share/hwdata/pci.ids")
    match = re.search(rf"^{maker} .*\n(?:[\t#].*\n)*?\t{device}  (?:.*\[(.*)\]|(.*))", database, re.MULTILINE)
    return tidy(match[1] or match[2]) if match else ""
