"""The lab's machines and their devices, the worst first."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import compress, islice
from operator import attrgetter

from pydantic import Field

from gpuagent.report import MAX_NAME_LENGTH
from gpuboard import text
from gpuboard.lab import DeviceRecord, Lab, MachineRecord
from gpuboard.placements import installed
from gpuboard.views.concerns import Concerns
from gpuboard.views.query import PageNumber, ViewQuery, page_of
from gpuboard.views.standing import (
    DeviceRow,
    Severity,
    Trouble,
    device_row,
    device_title,
    severity,
    slot_labels,
    slot_order,
)
from gpuboard.views.twin_table import twin_table

DEVICES_A_PAGE = 40
_RECENT = timedelta(days=7)


class FleetQuery(ViewQuery):
    q: str = Field("", max_length=MAX_NAME_LENGTH, description="Words that must all be found")
    page: PageNumber = Field(1, description=f"Of `devices`, {DEVICES_A_PAGE} at a time")


@dataclass(slots=True)
class Holding:
    card: str
    name: str
    devices: int


@dataclass(slots=True)
class FleetMachine:
    id: str
    name: str
    labels: dict[str, str]
    os: str | None
    gpus: list[Holding]
    cpu: str | None
    drivers: list[str]
    unreachable: int
    failed_verification: bool
    last_contact: datetime


@dataclass(frozen=True)
class FleetCounts:
    """A device counts once, under its worst trouble.

    `failing` includes the unreachable, and each machine that failed its verification with no device to blame.
    """

    machines: int
    quiet_machines: int
    gpus: int
    devices: int
    wrong: int
    failing: int
    slow: int


@dataclass(frozen=True)
class FleetOverview:
    """`cards` counts the GPUs of the machines that were found. `devices` is one page, the worst first."""

    summary: str
    cards: list[Holding]
    counts: FleetCounts
    devices: list[DeviceRow]


@dataclass(frozen=True)
class Fleet(FleetOverview):
    items: list[FleetMachine]
    retired: list[FleetMachine]


class FleetSearch:
    """What some words find. It builds rows only on request, since a page shows few of thousands."""

    def __init__(self, lab: Lab, search: str, concerns: Concerns, unfit: Container[str]) -> None:
        self._lab, self._search, self._concerns = lab, search, concerns
        words = search.casefold().split()
        self._held: dict[str, list[DeviceRecord]] = defaultdict(list)
        severities: dict[DeviceRecord, Severity] = {}
        for slug, card in lab.cards.items():
            table = twin_table(lab, slug)
            for device in compress(card.devices, table.in_service):
                self._held[device.machine_id].append(device)
                if found := severity(table, device, concerns.get(device.key, ())):
                    severities[device] = found

        self._found = {
            machine: devices
            for machine in lab.fleet
            if (devices := _matching(machine, self._held[machine.id], words)) is not None
        }
        self.machines = list(self._found)
        retired = [m for m in lab.machines.values() if m.retired and m.origin == "measured"]
        retired.sort(key=attrgetter("name"))
        self.retired = [m for m in retired if _matching(m, installed(lab, m.id), words) is not None]

        troubled = [one for devices in self._found.values() for one in devices if one in severities]
        troubled.sort(key=severities.__getitem__, reverse=True)
        self._troubled = {device: severities[device].trouble for device in troubled}
        self.worst_by_machine = {one.machine_id: self._troubled[one] for one in reversed(troubled)}
        self.unfit = {machine.id: machine for machine in self.machines if machine.id in unfit}
        self._unfit_alone = [
            machine
            for machine in self.unfit.values()
            if self.worst_by_machine.get(machine.id, Trouble.NONE) < Trouble.FAILING
        ]
        self.worst_by_machine |= {machine.id: Trouble.FAILING for machine in self._unfit_alone}

    def overview(self, page: int, now: datetime) -> FleetOverview:
        gpus = _holdings([device for machine in self.machines for device in self._held[machine.id]])
        gpus.sort(key=lambda holding: -holding.devices)
        quiet, troubles = self.quiet(now), Counter(self._troubled.values())
        counts = FleetCounts(
            machines=len(self.machines),
            quiet_machines=len(quiet),
            gpus=sum(holding.devices for holding in gpus),
            devices=sum(map(len, self._found.values())),
            wrong=troubles[Trouble.WRONG],
            failing=troubles[Trouble.FAILING] + len(self._unfit_alone),
            slow=troubles[Trouble.SLOW],
        )
        start = next(iter(page_of(range(counts.devices), page, DEVICES_A_PAGE)), 0)
        rows = self._device_rows(list(islice(self._worst_first(), start, start + DEVICES_A_PAGE)))
        return FleetOverview(self._summary(counts, quiet, now), gpus, counts, rows)

    def _worst_first(self) -> Iterator[DeviceRecord]:
        """Then the other GPUs, by machine and slot, and the CPUs."""
        yield from self._troubled
        for kind in ("gpu", "cpu"):
            for devices in self._found.values():
                rest = [one for one in devices if one.facts.kind == kind and one not in self._troubled]
                yield from sorted(rest, key=slot_order)

    def quiet(self, now: datetime) -> list[MachineRecord]:
        """The longest silent first."""
        since = now - _RECENT
        return sorted((m for m in self.machines if m.last_contact < since), key=attrgetter("last_contact"))

    def machine_row(self, machine: MachineRecord) -> FleetMachine:
        devices = sorted(self._installed(machine.id), key=attrgetter("last_run_at"))
        gpus = [device.facts for device in devices if device.card.kind != "cpu"]
        return FleetMachine(
            id=machine.id,
            name=machine.name,
            labels=dict(machine.labels),
            os=machine.os,
            gpus=_holdings(devices),
            cpu=next((device.card.name for device in reversed(devices) if device.card.kind == "cpu"), None),
            drivers=sorted({gpu.driver for gpu in gpus if gpu.driver}),
            unreachable=sum(bool(gpu.unreachable) for gpu in gpus),
            failed_verification=machine.id in self.unfit,
            last_contact=machine.last_contact,
        )

    def _installed(self, machine_id: str) -> list[DeviceRecord]:
        return self._held.get(machine_id) or installed(self._lab, machine_id)

    def _device_rows(self, devices: Sequence[DeviceRecord]) -> list[DeviceRow]:
        slots: dict[int, str | None] = {}
        for machine_id in {device.machine_id for device in devices}:
            slots |= slot_labels(self._held[machine_id])
        return [
            device_row(self._lab, one, slots[one.key], self._concerns.get(one.key, ())) for one in devices
        ]

    def _summary(self, counts: FleetCounts, quiet: list[MachineRecord], now: datetime) -> str:
        if not self.machines:
            if self._search:
                return f"No machine in service matches “{self._search}”."
            return "Every machine is retired." if self.retired else "No machine has reported yet."
        count = counts.machines
        holding = f"{text.counted(count, 'machine')} {text.plural(count, 'holds', 'hold')}"
        claim = f"{holding} {text.counted(counts.gpus, 'GPU') if counts.gpus else 'no GPU'}."
        if unfit := self._unfit_alone:
            more = f", as did {len(unfit) - 1:,} more" if unfit[1:] else ""
            claim += f" {unfit[0].name} failed its verification{more}."
        if self._troubled:
            [worst] = self._device_rows([next(iter(self._troubled))])
            return f"{claim} The {device_title(worst.name, worst.slot)} in {worst.machine} {worst.problem}."
        if unfit:
            return claim
        if not quiet:
            return f"{claim} {text.plural(count, 'It has', 'All have')} reported in the last week."
        days = text.counted((now - quiet[0].last_contact).days, "day")
        others = f", and {len(quiet) - 1} more for over a week" if len(quiet) > 1 else ""
        return f"{claim} Nothing has come from {quiet[0].name} for {days}{others}."


def view_fleet(
    lab: Lab, query: FleetQuery, now: datetime, concerns: Concerns, unfit: Container[str]
) -> Fleet:
    found = FleetSearch(lab, query.q, concerns, unfit)
    return Fleet(
        **vars(found.overview(query.page, now)),
        items=[found.machine_row(machine) for machine in found.machines],
        retired=[found.machine_row(machine) for machine in found.retired],
    )


def _matching(
    machine: MachineRecord, devices: list[DeviceRecord], words: list[str]
) -> list[DeviceRecord] | None:
    """None unless the machine has every word. Then the devices that have them all, or else all of its own."""
    if not words:
        return devices
    labels = (f"{name}={value}" for name, value in machine.labels.items())
    own = " ".join((machine.name, machine.os or "", *labels)).casefold()
    texts = [f"{one.card.name} {one.facts.driver or ''} {one.facts.pci_address or ''}" for one in devices]
    wanted, everything = [word for word in words if word not in own], " ".join(texts).casefold()
    if not all(word in everything for word in wanted):
        return None
    described = zip(devices, map(str.casefold, texts), strict=True)
    return [device for device, facts in described if all(word in facts for word in wanted)] or devices


def _holdings(devices: Sequence[DeviceRecord]) -> list[Holding]:
    slugs = list(map(attrgetter("card.slug"), devices))
    examples = dict(zip(slugs, devices, strict=True))
    cards = ((examples[slug].card, count) for slug, count in Counter(slugs).items())
    return [Holding(card.slug, card.name, count) for card, count in cards if card.kind != "cpu"]
