"""What a card says of its own health, and the errors that it meets while it is watched."""

import time
from pathlib import Path
from typing import Any

import pynvml

from gpuagent.devices import LocalDevice, nvml
from gpuagent.devices.amdgpu import Amdgpu
from gpuagent.devices.api_device import tidy
from gpuagent.devices.plausible import plausible
from gpuagent.report import MAX_XIDS, Health

# A card that floods its driver with events must not keep the watch from ending.
MOST_EVENTS = 10_000
LARGEST_XID = 998  # NVML says 999 for one that it does not know.
_RETIREMENT_CAUSES = (
    pynvml.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS,
    pynvml.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR,
)


class HealthSensors:
    """Watches from when it is made, since NVML tells of an Xid event only those who have registered."""

    def __init__(self, device: LocalDevice) -> None:
        self._card = nvml.open_card(device.nvml_uuid)
        self._amdgpu = Amdgpu(device.facts.pci_address, Path("/sys"))
        self._events = self._register()
        self._start = time.monotonic()
        self._first = self._readings()

    def read(self) -> Health | None:
        last = self._readings()
        # A card that has fallen off the bus answers nothing, and is still the card that it was.
        readings = self._first | last
        if "pcie_replays" in readings:
            now = readings["pcie_replays"]
            readings["pcie_replays"] = max(0, now - self._first.get("pcie_replays", now))
        if self._events is not None:
            readings["xids"] = self._xids()
        seconds = round(time.monotonic() - self._start, 1)
        return Health(**readings, watched_seconds=seconds) if readings else None

    def _register(self) -> object:
        events = self._card and nvml.ask("EventSetCreate")
        if events is None:
            return None
        try:
            pynvml.nvmlDeviceRegisterEvents(self._card, pynvml.nvmlEventTypeXidCriticalError, events)
        except pynvml.NVMLError:
            return None
        return events

    def _xids(self) -> list[int]:
        seen = set()
        for _ in range(MOST_EVENTS):
            if (event := nvml.ask("EventSetWait_v2", self._events, 1)) is None:
                break
            seen.add(event.eventData)
        return sorted(xid for xid in seen if xid <= LARGEST_XID)[:MAX_XIDS]

    def _readings(self) -> dict[str, Any]:
        return plausible(**(_from_nvml(self._card) if self._card else self._amdgpu.health()))


def _from_nvml(card: object) -> dict[str, Any]:
    def ecc(kind: int) -> object:
        return nvml.get("TotalEccErrors", card, kind, pynvml.NVML_VOLATILE_ECC)

    readings = {
        "serial": tidy(nvml.get("Serial", card) or ""),
        "vbios": tidy(nvml.get("VbiosVersion", card) or ""),
        "ecc_corrected": ecc(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
        "ecc_uncorrected": ecc(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
        "pcie_replays": nvml.get("PcieReplayCounter", card),
    }
    if rows := nvml.get("RemappedRows", card):
        corrected, uncorrected, is_pending, has_failed = rows
        readings["remapped_rows"] = corrected + uncorrected
        readings |= {"remap_pending": is_pending == 1, "remap_failed": has_failed == 1}
    pages = [nvml.get("RetiredPages", card, cause) for cause in _RETIREMENT_CAUSES]
    if None not in pages:
        readings["retired_pages"] = sum(map(len, pages))
        readings["retirement_pending"] = nvml.get("RetiredPagesPendingStatus", card) == 1
    links = [nvml.get("NvLinkState", card, link) for link in range(pynvml.NVML_NVLINK_MAX_LINKS)]
    if states := [state for state in links if state is not None]:
        up = states.count(pynvml.NVML_FEATURE_ENABLED)
        readings |= {"nvlinks_up": up, "nvlinks_down": len(states) - up}
    return readings
