"""The plain records that the store hands on: what the lab holds now, and how it got there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal
from uuid import UUID

import msgspec

from gpuagent import report
from gpuboard import catalog
from gpuboard.catalog import Card
from gpuboard.errors import Problem, unknown
from gpuboard.figures import Figure, FigureTable, Gap, Origin, Series, Verdict, across_devices

__all__ = [
    "CardRecord",
    "DeviceRecord",
    "Figure",
    "Gap",
    "HistoryPoint",
    "Lab",
    "MachineRecord",
    "Origin",
    "Placement",
    "RunRecord",
    "RunSummary",
    "RunVerification",
    "Scope",
    "Series",
    "Stay",
    "Token",
    "Verdict",
]

Scope = Literal["submit", "read", "admin"]


@dataclass(frozen=True)
class Token:
    key: int
    name: str
    scope: Scope


class Placement(msgspec.Struct, frozen=True):
    """An unbroken stretch of one device's runs from one machine and slot."""

    machine_id: str
    slot: str | None  # A PCI address.
    first_run_at: datetime
    last_run_at: datetime
    run_count: int = 1


@dataclass(frozen=True, eq=False)
class DeviceRecord:
    """One physical card or CPU, as its latest run describes it. A change makes a new record."""

    key: int
    facts: report.Device
    card: Card
    origin: Origin
    placements: tuple[Placement, ...]  # Oldest first.
    software: Mapping[str, str]
    first_run_at: datetime
    last_run_at: datetime
    last_run_id: UUID
    run_count: int
    figures: FigureTable
    gaps: Mapping[Series, Gap]
    retired: bool = False

    @property
    def id(self) -> str:
        return self.facts.id

    @property
    def machine_id(self) -> str:
        return self.placements[-1].machine_id

    def placement_at(self, time: datetime | None) -> Placement:
        """Where it was last seen by then, or without a time, last of all."""
        for placement in reversed(self.placements):
            if time is None or placement.first_run_at <= time:
                break
        return placement


@dataclass(eq=False, slots=True)
class Stay:
    """A placement as its machine sees it."""

    device: DeviceRecord
    placement: Placement

    @property
    def is_latest(self) -> bool:
        return self.placement is self.device.placements[-1]


@dataclass(frozen=True, eq=False)
class CardRecord:
    """A card with at least one device. It stays the same object until one of its devices changes."""

    card: Card
    devices: tuple[DeviceRecord, ...]

    @property
    def slug(self) -> str:
        return self.card.slug

    @cached_property
    def figures(self) -> Mapping[Series, Figure]:
        return across_devices([device.figures for device in self.devices])

    @cached_property
    def series(self) -> frozenset[Series]:
        """Every series that was tried, with or without a figure."""
        return frozenset(self.figures).union(*(device.gaps for device in self.devices))


@dataclass(frozen=True, eq=False)
class MachineRecord:
    id: str
    name: str
    labels: Mapping[str, str]
    os: str | None
    origin: Origin
    first_run_at: datetime
    last_run_at: datetime
    last_contact: datetime
    retired: bool


@dataclass(frozen=True, eq=False)
class Lab:
    """A snapshot. Reference devices have negative keys, and their machines are not in `machines`."""

    revision: int
    devices: Mapping[int, DeviceRecord]
    cards: Mapping[str, CardRecord]
    machines: Mapping[str, MachineRecord]
    prices: Mapping[str, float]
    # The card of each device that is not in `devices` because all of its runs are retracted.
    withdrawn: Mapping[int, str] = field(default_factory=dict)
    # An admin's corrections: from the slug that devices were matched as, to the card they are filed under.
    matches: Mapping[str, str] = field(default_factory=dict)
    # From the slug that devices had under an earlier catalogue, to the one that they are matched as now.
    former_slugs: Mapping[str, str] = field(default_factory=dict)
    # For each machine, the keys of the devices whose place in it another has taken.
    replaced: Mapping[str, frozenset[int]] = field(default_factory=dict)

    @cached_property
    def successors(self) -> dict[str, str]:
        """From each slug that devices have left, to the card that they are filed under."""
        renamed = {former: self.matches.get(slug, slug) for former, slug in self.former_slugs.items()}
        return {**renamed, **self.matches}

    @cached_property
    def slugs(self) -> frozenset[str]:
        """Of every card that has devices, is in the catalogue, or has published figures."""
        published = (figure.card.slug for figure in catalog.published_figures())
        return frozenset({*self.cards, *catalog.listed_cards(), *published})

    @cached_property
    def fleet(self) -> tuple[MachineRecord, ...]:
        """The machines in service, by name."""
        in_service = (m for m in self.machines.values() if m.origin == "measured" and not m.retired)
        return tuple(sorted(in_service, key=lambda machine: (machine.name, machine.id)))

    @cached_property
    def series(self) -> frozenset[Series]:
        return frozenset[Series]().union(*(card.series for card in self.cards.values()))

    def current_slug(self, slug: str) -> str:
        """A slug that is left without a card leads to the card that its devices went to."""
        return slug if slug in self.slugs else self.successors.get(slug, slug)

    def machines_called(self, id_or_name: str) -> list[MachineRecord]:
        """The machine with this id, or else those with this name, of which there is at least one."""
        if id_or_name in self.machines:
            return [self.machines[id_or_name]]
        if named := [machine for machine in self.machines.values() if machine.name == id_or_name]:
            return named
        raise unknown("machine", id_or_name, (machine.name for machine in self.machines.values()))

    def machine(self, id_or_name: str) -> MachineRecord:
        named = self.machines_called(id_or_name)
        measured = [machine for machine in named if machine.origin == "measured"]
        if len(fitting := measured or named) == 1:
            return fitting[0]
        ids = [machine.id for machine in fitting][:20]
        message = f"Several machines are named {id_or_name!r}. Give one of their ids: {', '.join(ids)}."
        raise Problem(409, message, field="machine", suggestions=ids)

    def device(self, key_or_id: str) -> DeviceRecord:
        """One of the lab's own. Of cards that have had one id, it is the last."""
        own = [device for device in self.devices.values() if device.origin == "measured"]
        by_id = {device.id: device for device in sorted(own, key=lambda device: device.last_run_at)}
        known = by_id | {str(device.key): device for device in own}
        if key_or_id not in known:
            raise unknown("device", key_or_id, by_id)
        return known[key_or_id]

    def is_in_place(self, device: DeviceRecord) -> bool:
        """Whether it is still in the machine that it last reported from."""
        return not device.retired and device.key not in self.replaced.get(device.machine_id, ())

    def is_in_service(self, device: DeviceRecord) -> bool:
        is_own = device.origin == "measured"
        return is_own and self.is_in_place(device) and not self.machines[device.machine_id].retired

    def devices_of(self, machine_id: str) -> list[DeviceRecord]:
        """The devices whose latest run came from this machine."""
        return [stay.device for stay in self.stays_in(machine_id) if stay.is_latest]

    def stays_in(self, machine_id: str) -> list[Stay]:
        """Of every device that the machine has held."""
        return self._stays_by_machine.get(machine_id, [])

    @cached_property
    def _stays_by_machine(self) -> dict[str, list[Stay]]:
        groups = defaultdict(list)
        for device in self.devices.values():
            if device.origin != "reference":
                for placement in device.placements:
                    groups[placement.machine_id].append(Stay(device, placement))
        return groups


@dataclass(frozen=True)
class RunVerification:
    verdict: report.VerificationVerdict  # The slot's.
    partial: bool
    node_failed: bool  # Though the slot did not: the node itself had a fault, such as a missing card.


@dataclass(frozen=True)
class RunSummary:
    id: UUID
    origin: Origin
    started_at: datetime
    received_at: datetime | None
    machine_id: str
    machine: str
    device: int
    card: str
    driver: str | None
    statuses: Mapping[report.Status, int]
    token: str | None
    retracted: bool
    device_id: str  # The one that it is filed under.
    pci_address: str | None
    labels: Mapping[str, str]  # The machine's, at the time of the run.
    software: Mapping[str, str]
    verification: RunVerification | None = None


@dataclass(frozen=True)
class RunRecord:
    summary: RunSummary
    run: report.Run  # As posted. `summary` has the believed start, and the machine that it is filed under.
    verdicts: tuple[Verdict, ...]  # One for each of run.results.
    device_id: str  # The one that it is filed under.


@dataclass
class HistoryPoint:
    run: UUID
    started_at: datetime
    machine_id: str
    verdict: Verdict
    rate: float | None
    flags: list[str]
    driver: str | None
    os: str | None
    software: Mapping[str, str]
    result: int  # Its place among the run's results.
    reason: str | None
