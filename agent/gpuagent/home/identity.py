"""Which machine this is. The id follows the hardware, which a disk image or a shared home does not copy."""

import contextlib
import ctypes
import platform
import socket
import sys
import uuid
from pathlib import Path

from gpuagent.system.files import read_fact
from gpuagent.system.privacy import digest
from gpuagent.system.wsl import FLEETING_ADDRESSES, is_wsl

# Firmware that was never given a UUID of its own reports one of these.
_PLACEHOLDER_UUIDS = {0, 2**128 - 1, 0x03000200_0400_0500_0006_000700080009}


def candidate_ids(root: Path = Path("/")) -> list[str]:
    """Ids that only this machine can have, the most lasting first. There is at least one."""
    addresses = [address for address in _network_addresses(root) if not _is_fleeting(address, root)]
    marks = [*_firmware_uuid(), *filter(_is_assigned_by_maker, addresses)]
    # A virtual machine's or a container's marks are unique only together.
    last_resort = digest(read_fact(root / "etc/machine-id"), socket.gethostname(), *addresses[:1])
    return [*map(digest, marks), last_resort]


def fleeting_ids(root: Path = Path("/")) -> list[str]:
    """What version 0.1.0 called this machine since WSL last started."""
    return [digest(address) for address in _network_addresses(root) if _is_fleeting(address, root)]


def _is_fleeting(address: str, root: Path) -> bool:
    return address.startswith(FLEETING_ADDRESSES) and is_wsl(root)


def _network_addresses(root: Path) -> list[str]:
    """Linux: the permanent addresses of built-in adapters, in bus order. The firmware's UUID needs root."""
    adapters = sorted(link.resolve() for link in root.glob("sys/class/net/*") if (link / "device").exists())
    addresses = [
        read_fact(adapter / "bonding_slave/perm_hwaddr")
        or (read_fact(adapter / "address") if read_fact(adapter / "addr_assign_type") == "0" else "")
        for adapter in adapters
        # Docks and dongles move between machines.
        if not any(part.startswith("usb") for part in adapter.parts)
    ]
    return [address for address in addresses if address.count(":") == 5 and address.strip("0:")]


def _is_assigned_by_maker(address: str) -> bool:
    return not int(address[:2], 16) & 0b10


def _firmware_uuid() -> list[str]:
    number = 0
    if sys.platform == "win32":
        import winreg

        with (
            contextlib.suppress(OSError, ValueError),
            winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\HardwareConfig") as key,
        ):
            number = uuid.UUID(winreg.QueryValueEx(key, "LastConfig")[0]).int
    elif sys.platform == "darwin":
        raw, five_seconds = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(5, 0)
        ctypes.CDLL(None).gethostuuid(raw, five_seconds)
        number = uuid.UUID(bytes=raw.raw).int
    return [] if number in _PLACEHOLDER_UUIDS else [f"{number:x}"]


def operating_system() -> str:
    with contextlib.suppress(OSError):
        return f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}"
    return platform.platform()
