"""The graphics cards in Windows' device list, with or without a driver.

The list of video controllers would not do: a laptop's card without a driver is not among them.
"""

import ctypes
import re
import sys
from typing import NamedTuple

from gpuagent.devices.api_device import PCI_VENDORS, tidy
from gpuagent.devices.pci import Slot, is_graphics

# From setupapi.h.
_PRESENT, _ALL_CLASSES = 0x2, 0x4
_DESCRIPTION, _HARDWARE_IDS, _SERVICE = 0, 1, 4
_GENERIC_DRIVERS = ("", "basicdisplay")


class PciDevice(NamedTuple):
    # Such as "PCI\VEN_10DE&DEV_139B&REV_A2 PCI\VEN_10DE&DEV_139B&CC_0302".
    hardware_ids: str
    description: str
    service: str


class _DeviceInfo(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("setup_class", ctypes.c_byte * 16),
        ("instance", ctypes.c_uint32),
        ("reserved", ctypes.c_void_p),
    )


def list_windows_adapters() -> list[Slot]:
    """Elsewhere the list is empty."""
    return [slot for device in _pci_devices() if (slot := _slot(device))]


def _slot(device: PciDevice) -> Slot | None:
    ids = re.search(r"ven_(\w{4})&dev_(\w{4})&cc_(\w{4})", device.hardware_ids.lower())
    if not ids:
        return None
    maker, model, kind = ids.groups()
    if not is_graphics(f"0x{kind}", f"0x{maker}"):
        return None
    # Without its maker's driver a card is a "3D Video Controller", in the user's language.
    name = "" if device.service.lower() in _GENERIC_DRIVERS else device.description
    return Slot(address=None, vendor=PCI_VENDORS[int(maker, 16)], model=f"{maker}:{model}", name=name)


def _pci_devices() -> list[PciDevice]:
    found: list[PciDevice] = []
    if sys.platform == "win32":
        setup = ctypes.WinDLL("setupapi")
        setup.SetupDiGetClassDevsW.restype = ctypes.c_void_p
        devices = ctypes.c_void_p(setup.SetupDiGetClassDevsW(None, "PCI", None, _PRESENT | _ALL_CLASSES))
        info = _DeviceInfo(size=ctypes.sizeof(_DeviceInfo))

        def text(number: int) -> str:
            answer = ctypes.create_unicode_buffer(2048)
            setup.SetupDiGetDeviceRegistryPropertyW(
                devices, ctypes.byref(info), number, None, answer, ctypes.sizeof(answer), None
            )
            return ctypes.wstring_at(answer, len(answer)).replace("\0", " ").strip()

        while setup.SetupDiEnumDeviceInfo(devices, len(found), ctypes.byref(info)):
            found.append(PciDevice(text(_HARDWARE_IDS), tidy(text(_DESCRIPTION)), text(_SERVICE)))
        setup.SetupDiDestroyDeviceInfoList(devices)
    return found
