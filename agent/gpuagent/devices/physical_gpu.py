"""Joins what the APIs list, so that one physical GPU counts once and two identical ones count twice."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gpuagent.devices.api_device import NVIDIA, UNKNOWN_DOMAIN, ApiDevice, same_slot
from gpuagent.devices.integrated import is_integrated
from gpuagent.devices.pci import Slot
from gpuagent.devices.plausible import plausible
from gpuagent.devices.probes import ProbeResults

_PASSTHROUGH_DRIVERS = ("vfio-pci", "pci-stub", "pciback")
_NO_NAME = re.compile(r"(NVIDIA )?(Graphics Device)?|Unknown( AMD GPU)?")


@dataclass(eq=False)
class PhysicalGpu:
    # By API, the most trusted first: "nvml", "cuda", "opencl". Later OpenCL platforms add no route.
    api_devices: list[tuple[str, ApiDevice]] = field(default_factory=list)
    slot: Slot | None = None

    def add(self, api: str, api_device: ApiDevice) -> None:
        # Where NVML may not list the slices it shows their card, whose id and facts are not a slice's.
        if api_device.facts.get("partition") and not self.facts.get("partition"):
            self.api_devices.clear()
        self.api_devices.append((api, api_device))

    def seen_by(self, api: str) -> ApiDevice | None:
        return next((api_device for name, api_device in self.api_devices if name == api), None)

    @property
    def uuid(self) -> str | None:
        return _first(api_device.uuid for _, api_device in self.api_devices)

    @property
    def name(self) -> str | None:
        return _first(each.name for _, each in self.api_devices if not _NO_NAME.fullmatch(each.name))

    @property
    def vendor(self) -> str | None:
        return self.slot.vendor if self.slot else _first(each.vendor for _, each in self.api_devices)

    @property
    def pci_address(self) -> str | None:
        known = [
            self.slot.address if self.slot else None,
            *(each.pci_address for _, each in self.api_devices),
        ]
        return min(filter(None, known), key=lambda address: UNKNOWN_DOMAIN in address, default=None)

    @property
    def facts(self) -> dict[str, Any]:
        known = plausible(pci_id=self.slot and self.slot.model)
        clock: dict[str, Any] = {}
        for api, api_device in reversed(self.api_devices):
            known |= plausible(**api_device.facts)
            # NVML's maximum can lie far above the boost clock: 3105 against 2520 MHz on an RTX 4090.
            if api != "nvml":
                clock |= plausible(clock_mhz=api_device.facts.get("clock_mhz"))
        return known | clock


def join(probed: ProbeResults) -> list[PhysicalGpu]:
    """The GPUs that this process is meant to use, in PCI order."""
    gpus: list[PhysicalGpu] = []
    for api, listing in probed.listings:
        # What one listing names twice is two cards.
        unclaimed = sorted(gpus, key=_cuda_order)
        for api_device in (_with_address(each, probed.slots) for each in listing.devices if not each.is_cpu):
            if gpu := _match(api_device, unclaimed):
                unclaimed.remove(gpu)
            else:
                gpus.append(gpu := PhysicalGpu())
            gpu.add(api, api_device)
    gpus += [PhysicalGpu(slot=slot) for slot in _seat(gpus, probed.slots) if not _is_withheld(slot, probed)]
    gpus.sort(key=lambda gpu: gpu.pci_address or "~")
    gpus = _visible(gpus, probed)
    # Most desktops have one, idle and without a driver, beside the card that they were bought for.
    return [gpu for gpu in gpus if not _is_idle_integrated(gpu)] or gpus


def model_key(name: str) -> str:
    """A name without what drivers add and drop."""
    return re.sub(r"\((r|tm)\)|\b(nvidia|amd|series)\b|\[0x\w+\]|\W", "", name.lower())


def _first(values: Iterable[str | None]) -> str | None:
    return next(filter(None, values), None)


def _cuda_order(gpu: PhysicalGpu) -> float:
    # NVIDIA's OpenCL lists cards in CUDA's order, which settles what an address leaves open.
    cuda = gpu.seen_by("cuda")
    return int(cuda.route) if cuda else float("inf")


def _with_address(api_device: ApiDevice, slots: list[Slot]) -> ApiDevice:
    own = [slot for slot in slots if slot.vendor == api_device.vendor]
    if api_device.pci_address is None and len(own) == 1:
        return replace(api_device, pci_address=own[0].address)
    return api_device


def _match(api_device: ApiDevice, gpus: list[PhysicalGpu]) -> PhysicalGpu | None:
    def by_uuid(gpu: PhysicalGpu) -> bool:
        if not api_device.uuid or not gpu.uuid:
            return False
        # One API may write "GPU-" before the digits where another writes "MIG-".
        return api_device.uuid.split("-")[1:] == gpu.uuid.split("-")[1:]

    def by_place(gpu: PhysicalGpu) -> bool:
        if api_device.pci_address and gpu.pci_address:
            return same_slot(api_device.pci_address, gpu.pci_address)
        return any(model_key(api_device.name) == model_key(each.name) for _, each in gpu.api_devices)

    return next(filter(by_uuid, gpus), None) or next(filter(by_place, gpus), None)


def _seat(gpus: list[PhysicalGpu], slots: list[Slot]) -> list[Slot]:
    """Give each card its slot, and return the slots that no API accounts for."""
    free = list(slots)
    for gpu in sorted(gpus, key=lambda gpu: gpu.pci_address is None):
        if fitting := [slot for slot in free if _may_hold(slot, gpu)]:
            slot = max(fitting, key=partial(_likeness, gpu))
            free.remove(slot)
            gpu.slot = slot if gpu.pci_address and slot.address else None
    return free


def _may_hold(slot: Slot, gpu: PhysicalGpu) -> bool:
    if gpu.pci_address and slot.address:
        return same_slot(gpu.pci_address, slot.address)
    return slot.vendor == gpu.vendor


def _likeness(gpu: PhysicalGpu, slot: Slot) -> tuple[bool, bool]:
    """Windows' slots have no address, but those with a driver have a name."""
    return bool(slot.name), model_key(slot.name) == model_key(gpu.name or "")


def _is_withheld(slot: Slot, probed: ProbeResults) -> bool:
    """Kept for a virtual machine, another container or another job."""
    if slot.kernel_driver in _PASSTHROUGH_DRIVERS or slot.vendor in probed.masked_vendors:
        return True
    given_others = slot.kernel_driver == "nvidia" and bool(probed.nvml.devices)
    return not slot.accessible and (probed.confined or given_others)


def _is_idle_integrated(gpu: PhysicalGpu) -> bool:
    return not gpu.api_devices and gpu.slot is not None and is_integrated(gpu.slot)


def _visible(gpus: list[PhysicalGpu], probed: ProbeResults) -> list[PhysicalGpu]:
    nvidia = [gpu for gpu in gpus if gpu.vendor == NVIDIA]
    if probed.cuda_visible_devices is None:
        # CUDA offers a process one MIG slice, and then no whole card; the others are not broken.
        on_a_slice = any(gpu.facts.get("partition") for gpu in nvidia if gpu.seen_by("cuda"))
        shown = [gpu for gpu in nvidia if gpu.seen_by("cuda") or not on_a_slice]
    elif probed.cuda.devices:
        shown = [gpu for gpu in nvidia if gpu.seen_by("cuda")]
    else:
        shown = _named_by(probed.cuda_visible_devices, nvidia)
    return [gpu for gpu in gpus if gpu in shown or gpu not in nvidia]


def _named_by(variable: str, gpus: list[PhysicalGpu]) -> list[PhysicalGpu]:
    """CUDA_VISIBLE_DEVICES, where CUDA itself cannot say: the list ends at its first invalid entry."""
    named = []
    for entry in map(str.strip, variable.split(",")):
        matches = [
            gpu
            for index, gpu in enumerate(gpus)
            if entry == str(index) or (len(entry) > 4 and (gpu.uuid or "").startswith(entry))
        ]
        if len(matches) != 1:
            break
        named += matches
    return named
