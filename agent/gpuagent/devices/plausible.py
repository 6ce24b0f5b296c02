"""Drivers and sensors sometimes answer nonsense, such as 199,409 °C. That counts as no answer."""

import re
from typing import Any

# Well beyond any real device. Zero is what many drivers say for "unknown".
RANGES = {
    "temperature_c": (1, 150),
    "clock_mhz": (1, 10_000),
    "memory_clock_mhz": (1, 30_000),
    "power_watts": (0.1, 5000),
    "power_limit_watts": (1, 5000),
    "default_power_limit_watts": (1, 5000),
    "joules": (0, 1e12),
    "load_percent": (0, 100),
    "sm_count": (1, 16_384),
    "memory_bytes": (2**20, 2**44),
    "memory_bandwidth": (1e8, 1e14),
    "pcie_generation": (1, 8),
    "pcie_max_generation": (1, 8),
    "pcie_width": (1, 32),
    "pcie_max_width": (1, 32),
    # A counter of 32 bits that is all ones is a driver's "unknown".
    **dict.fromkeys(("ecc_corrected", "ecc_uncorrected", "pcie_replays"), (0, 2**32 - 2)),
    **dict.fromkeys(("remapped_rows", "retired_pages"), (0, 100_000)),
}
PATTERNS = {"compute_capability": r"[1-9][0-9]?\.[0-9]", "pci_id": r"(?!0000)[0-9a-f]{4}:[0-9a-f]{4}"}


def plausible(**readings: Any) -> dict[str, Any]:
    """The readings and facts that are known, and could be true."""
    return {name: value for name, value in readings.items() if _could_be_true(name, value)}


def _could_be_true(name: str, value: Any) -> bool:
    if value is None or value == "":
        return False
    if name in PATTERNS:
        return bool(re.fullmatch(PATTERNS[name], value))
    if name in RANGES:
        lowest, highest = RANGES[name]
        return bool(lowest <= value <= highest)
    return True
