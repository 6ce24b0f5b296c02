"""Which devices this machine has, how each is reached, and their state under load."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

# Every probe's process imports this package, and starts sooner without Pydantic.
if TYPE_CHECKING:
    from gpuagent.definitions import BackendName
    from gpuagent.report import Device


@dataclass(frozen=True)
class LocalDevice:
    """One physical device, however many APIs reach it."""

    facts: Device
    # Each working backend's address: the CUDA ordinal, "platform:device" indices for OpenCL, "" for cpu.
    routes: dict[BackendName, str]
    # Why a backend that suits this kind of device does not reach it.
    missing: dict[BackendName, str] = field(default_factory=dict)
    nvml_uuid: str | None = None
