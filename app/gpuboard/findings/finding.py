"""A finding, and a kind of finding."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from uuid import UUID

from gpuboard.figures import Series
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import Evidence
from gpuboard.lab import DeviceRecord, MachineRecord
from gpuboard.store.findings import Acknowledgement, Acknowledgements, Episode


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
    episodes: Sequence[Episode]
    evidence: Callable[[], Evidence]  # Most findings are counted far more often than they are drawn.
    run: UUID  # One that shows the fault.
    run_label: str = "The run"
    effect: float | None = None  # -0.1 is 10% slower.
    cause: str | None = None
    example: Series | None = None  # A case whose history shows the effect.

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(f"{self.kind.name} {self.key}".encode()).hexdigest()[:12]

    @property
    def summary(self) -> str:
        return f"{self.statement}; likely cause: {self.cause}." if self.cause else f"{self.statement}."

    def concerns(self, machine_id: str) -> bool:
        return any(machine.id == machine_id for machine in self.machines)

    def acknowledgement(self, given: Acknowledgements) -> Acknowledgement | None:
        """The latest acknowledgement, if every episode has one."""
        covering = []
        for episode in self.episodes:
            candidate = given.get((self.kind.name, episode.subject))
            if candidate is None or candidate.through < episode.opened:
                return None
            covering.append(candidate)
        return max(covering, key=lambda acknowledgement: acknowledgement.at)
