"""A finding, and a kind of finding."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from uuid import UUID

from gpuagent.definitions import ResultKey
from gpuboard.figures import Series
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import Evidence
from gpuboard.lab import DeviceRecord, MachineRecord
from gpuboard.store.episodes import FaultState


@dataclass(frozen=True)
class FindingKind:
    name: str
    title: str
    looks_for: str  # Completes "gpuboard looks for".
    detect: Callable[["FindingKind", Context], Iterable["Finding"]]
    is_grave: bool = False


@dataclass(frozen=True, eq=False)
class Finding:
    kind: FindingKind
    key: str  # Stays the same for as long as the fault does.
    statement: str
    since: datetime
    machines: Sequence[MachineRecord]
    devices: Sequence[DeviceRecord]
    faults: tuple[FaultState, ...]
    evidence: Callable[[], Evidence]  # Most findings are counted far more often than they are drawn.
    run: UUID  # One that shows the fault.
    run_label: str = "The run"
    effect: float | None = None  # -0.1 is 10% slower.
    cause: str | None = None
    example: Series | None = None  # A case whose history shows the effect.
    case: ResultKey | None = None  # One that `run` got wrong, or failed.
    effects: Mapping[str, float] = field(default_factory=dict)  # By card, where it concerns several devices.
    upgrade: str | None = None  # The one that its devices have in common, such as "driver 580.95".
    rolled_out_to: Mapping[str, str] = field(default_factory=dict)  # Then, the card of each fault's subject.
    last_arrived: int = 0  # The `seq` of its last run, where each such run is news.

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(f"{self.kind.name} {self.key}".encode()).hexdigest()[:12]

    @property
    def summary(self) -> str:
        return f"{self.statement}; likely cause: {self.cause}." if self.cause else f"{self.statement}."

    def concerns(self, machine_id: str) -> bool:
        return any(machine.id == machine_id for machine in self.machines)


def device_fault(
    one: Assessment,
    what: str = "",
    *,
    began: datetime | None = None,
    size: float = 0,
    parts: Iterable[str] = (),
) -> FaultState:
    """`what` tells a device's faults of one kind apart. A larger `size`, or a new part, is a worsening."""
    device = one.device
    return FaultState(
        subject=f"{what} {device.id}" if what else device.id,
        began=began or device.first_run_at,
        through=device.last_run_at,
        size=round(size, 4),
        parts=tuple(sorted({zlib.crc32(part.encode()) for part in parts})),
    )
