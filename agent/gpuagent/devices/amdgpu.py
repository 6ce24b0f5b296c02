"""An AMD card's load, jobs and health, as Linux's amdgpu driver tells them."""

import re
from pathlib import Path
from typing import Any

from gpuagent.devices.api_device import pci_address, tidy
from gpuagent.system.files import read_fact

IDLE_SHARE_OF_POWER = 0.25
DESKTOP_BYTES = 1.5 * 2**30
# A program that has only listed the cards holds less.
SMALLEST_JOB_BYTES = 64 * 2**20


class Amdgpu:
    """For another maker's card, or on another system, there is no load and no job."""

    def __init__(self, address: str | None, sysfs: Path) -> None:
        self._address = address
        self._card = sysfs / f"bus/pci/devices/{address}"
        self._compute = sysfs / "class/kfd/kfd"

    def load_percent(self) -> int | None:
        return 0 if self._is_resting() else self._number("gpu_busy_percent")

    def _is_resting(self) -> bool:
        """After any use, some cards' load stays at 99% until a reset. Power and memory show the truth."""
        power = self._number("hwmon/*/power1_average") or self._number("hwmon/*/power1_input")
        cap = self._number("hwmon/*/power1_cap")
        draws_little = bool(power and cap and power < cap * IDLE_SHARE_OF_POWER)
        holds_little = (self._number("mem_info_vram_used") or 0) < DESKTOP_BYTES
        return draws_little and holds_little and not self._number("mem_busy_percent")

    def _number(self, pattern: str) -> int | None:
        return next(map(_read_number, self._card.glob(pattern)), None)

    def health(self) -> dict[str, Any]:
        """Fields of `report.Health`. The replays are all since the driver was loaded."""
        errors = dict(re.findall(r"(ce|ue): (\d+)", read_fact(self._card / "ras/umc_err_count")))
        return {
            "serial": tidy(read_fact(self._card / "serial_number")),
            "vbios": tidy(read_fact(self._card / "vbios_version")),
            "ecc_corrected": int(errors["ce"]) if "ce" in errors else None,
            "ecc_uncorrected": int(errors["ue"]) if "ue" in errors else None,
            "pcie_replays": self._number("pcie_replay_count"),
        }

    def count_jobs(self) -> int:
        """ROCm's processes that hold memory on the card. Mesa's are not listed."""
        nodes = [node for node in self._compute.glob("topology/nodes/*") if _address(node) == self._address]
        files = [
            file for node in nodes for file in self._compute.glob(f"proc/*/vram_{read_fact(node / 'gpu_id')}")
        ]
        return sum((_read_number(file) or 0) >= SMALLEST_JOB_BYTES for file in files)


def _read_number(file: Path) -> int | None:
    text = read_fact(file)
    return int(text) if text.isdecimal() else None


def _address(node: Path) -> str:
    properties = dict(re.findall(r"(\w+) (\d+)", read_fact(node / "properties")))
    bus, place = divmod(int(properties.get("location_id", 0)), 256)
    return pci_address(int(properties.get("domain", 0)), bus, *divmod(place, 8))
