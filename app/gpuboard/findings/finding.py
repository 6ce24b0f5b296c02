"""A finding, its evidence, and what an acknowledgement of it covers."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple
from uuid import UUID

from gpuboard.findings.observations import RunRef
from gpuboard.lab import DeviceRecord, MachineRecord, Origin, Series

# Gravest first.
Kind = Literal["wrong_answer", "failing", "slow_twin", "change", "silent"]
TITLES: dict[Kind, str] = {
    "wrong_answer": "wrong answer",
    "failing": "failure",
    "slow_twin": "slow twin",
    "change": "change",
    "silent": "silent machine",
}
CASES = "cases"  # The unit of evidence that counts, where other evidence is a share.


@dataclass(frozen=True)
class Trace:
    """One device's values over time."""

    name: str
    card: str
    times: Sequence[datetime]
    values: Sequence[float]


@dataclass(frozen=True)
class Point:
    """One device's value now."""

    name: str
    card: str
    value: float
    origin: Origin = "measured"
    at_fault: bool = False


@dataclass(frozen=True)
class Mark:
    at: datetime
    label: str


@dataclass(frozen=True)
class Evidence:
    """A chart of either traces, with the moments that matter marked, or points."""

    title: str
    unit: str
    traces: Sequence[Trace] = ()
    marks: Sequence[Mark] = ()
    points: Sequence[Point] = ()
    note: str = ""


class Episode(NamedTuple):
    """An acknowledgement covers the episodes of its subject that had opened by its `through` run."""

    subject: str
    opened: int  # A run's `seq`, or 0 if one acknowledgement settles the subject for good.
    through: RunRef


@dataclass(frozen=True)
class Acknowledgement:
    through: int
    at: datetime
    by: str
    note: str | None


Acknowledgements = Mapping[tuple[str, str], Acknowledgement]  # The furthest for each kind and subject.


@dataclass(frozen=True, eq=False)
class Finding:
    kind: Kind
    key: str  # Stays the same for as long as the fault does.
    statement: str
    since: datetime
    machines: Sequence[MachineRecord]
    devices: Sequence[DeviceRecord]
    episodes: Sequence[Episode]
    evidence: Callable[[], Evidence]  # Most findings are counted far more often than they are drawn.
    run: UUID  # One that shows the fault.
    effect: float | None = None  # -0.1 is 10% slower.
    cause: str | None = None
    example: Series | None = None  # A case whose history shows the effect.

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(f"{self.kind} {self.key}".encode()).hexdigest()[:12]

    @property
    def summary(self) -> str:
        return f"{self.statement}; likely cause: {self.cause}." if self.cause else f"{self.statement}."

    @property
    def title(self) -> str:
        return TITLES[self.kind]

    @property
    def is_grave(self) -> bool:
        return self.kind in ("wrong_answer", "failing")

    def concerns(self, machine_id: str) -> bool:
        return any(machine.id == machine_id for machine in self.machines)

    def acknowledgement(self, given: Acknowledgements) -> Acknowledgement | None:
        """The latest acknowledgement, if every episode has one."""
        covering = []
        for episode in self.episodes:
            candidate = given.get((self.kind, episode.subject))
            if candidate is None or candidate.through < episode.opened:
                return None
            covering.append(candidate)
        return max(covering, key=lambda acknowledgement: acknowledgement.at)
