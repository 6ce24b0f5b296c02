"""A card's state as NVML or amdgpu tells it. Any reading may be missing, on old cards above all."""

import math
import time
from pathlib import Path

import pynvml

from gpuagent.devices import LocalDevice, nvidia_jobs, nvml
from gpuagent.devices.amdgpu import Amdgpu
from gpuagent.devices.plausible import plausible
from gpuagent.report import Telemetry

THROTTLE_BITS = {"power_cap": 0x04, "hardware": 0x08, "thermal": 0x20 | 0x40, "power_brake": 0x80}
# NVML defines far fewer reasons than this mask could hold.
MOST_THROTTLE_BITS = 16
# A spike may pass the power limit, but not this many times over.
MOST_POWER_OVER_LIMIT = 3
BUSY_PERCENT = 50
# Utilisation is an average over up to a second, so a job that has just ended still shows in it.
BUSY_PATIENCE = 2.0


class Sensors:
    def __init__(self, device: LocalDevice) -> None:
        self._amdgpu = Amdgpu(device.facts.pci_address, Path("/sys"))
        self._power_limit = device.facts.power_limit_watts or math.inf
        self._handle = nvml.open_card(device.nvml_uuid)

    def read(self) -> Telemetry | None:
        if not self._handle:
            return None
        reasons = nvml.get("CurrentClocksThrottleReasons", self._handle) or 0
        if reasons.bit_length() > MOST_THROTTLE_BITS:
            reasons = 0
        readings = plausible(
            clock_mhz=nvml.get("ClockInfo", self._handle, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=nvml.get("ClockInfo", self._handle, pynvml.NVML_CLOCK_MEM),
            power_watts=self._watts(),
            temperature_c=nvml.get("Temperature", self._handle, pynvml.NVML_TEMPERATURE_GPU),
            throttle=[name for name, bits in THROTTLE_BITS.items() if reasons & bits],
            pcie_generation=nvml.get("CurrPcieLinkGeneration", self._handle),
            pcie_width=nvml.get("CurrPcieLinkWidth", self._handle),
        )
        return Telemetry(**readings)

    def _watts(self) -> float | None:
        # Since Ampere the plain query gives the mean of the last second, most of which a burst spends idle.
        fields = nvml.get("FieldValues", self._handle, [pynvml.NVML_FI_DEV_POWER_INSTANT])
        is_instant = fields and fields[0].nvmlReturn == pynvml.NVML_SUCCESS
        milliwatts = fields[0].value.uiVal if is_instant else nvml.get("PowerUsage", self._handle)
        watts = (milliwatts or 0) / 1000
        return watts if watts <= self._power_limit * MOST_POWER_OVER_LIMIT else None

    def joules(self) -> float | None:
        """A counter that moves about ten times a second."""
        millijoules = nvml.get("TotalEnergyConsumption", self._handle)
        return plausible(joules=millijoules and millijoules / 1000).get("joules")

    def free_memory(self) -> int | None:
        memory = nvml.get("MemoryInfo", self._handle)
        return int(memory.free) if memory and memory.free <= memory.total else None

    def compute_jobs(self) -> int:
        """The processes that hold the card for computing, even while they pause."""
        return nvidia_jobs.count_jobs(self._handle) if self._handle else self._amdgpu.count_jobs()

    def is_shared(self) -> bool:
        """For a worker, which is a job itself."""
        return self.compute_jobs() > 1

    def utilisation(self) -> int:
        rates = nvml.get("UtilizationRates", self._handle)
        percent = rates.gpu if rates else self._amdgpu.load_percent()
        return int(plausible(load_percent=percent).get("load_percent", 0))


def busy_reason(device: LocalDevice) -> str | None:
    """Why the card should be left alone. A container hides others' processes, but not their load."""
    sensors = Sensors(device)
    deadline = time.monotonic() + BUSY_PATIENCE
    while True:
        jobs, percent = sensors.compute_jobs(), sensors.utilisation()
        if not jobs and percent < BUSY_PERCENT:
            return None
        if time.monotonic() > deadline:
            cause = "another compute job holds it" if jobs else f"{percent}% in use"
            return f"the card is busy: {cause}"
        time.sleep(0.1)
