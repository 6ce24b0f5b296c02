"""The lab's machines, with their cards and last contact."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter

from gpuboard import text
from gpuboard.lab import Lab, MachineRecord
from gpuboard.placements import installed

_RECENT = timedelta(days=7)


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
    last_contact: datetime


@dataclass(frozen=True)
class Fleet:
    """`cards` counts the GPUs of the machines in `items`."""

    summary: str
    cards: list[Holding]
    items: list[FleetMachine]
    retired: list[FleetMachine]


def view_fleet(lab: Lab, search: str, now: datetime) -> Fleet:
    retired = [m for m in lab.machines.values() if m.retired and m.origin == "measured"]
    retired.sort(key=attrgetter("name"))
    items = _found(lab, list(lab.fleet), search)
    counts: Counter[tuple[str, str]] = Counter()
    for machine in items:
        for holding in machine.gpus:
            counts[holding.card, holding.name] += holding.devices
    cards = [Holding(slug, name, count) for (slug, name), count in counts.most_common()]
    return Fleet(_summary(items, counts.total(), search, now), cards, items, _found(lab, retired, search))


def _found(lab: Lab, machines: list[MachineRecord], search: str) -> list[FleetMachine]:
    rows = [_row(lab, machine) for machine in machines]
    words = search.casefold().split()
    return [row for row in rows if all(word in _searchable(row) for word in words)]


def _searchable(row: FleetMachine) -> str:
    labels = (f"{name}={value}" for name, value in row.labels.items())
    texts = (row.name, row.os, row.cpu, *row.drivers, *labels, *(gpu.name for gpu in row.gpus))
    return " ".join(filter(None, texts)).casefold()


def _row(lab: Lab, machine: MachineRecord) -> FleetMachine:
    gpus: dict[str, Holding] = {}
    drivers, cpu, unreachable = set(), None, 0
    for device in installed(lab, machine.id):
        card = device.card
        if card.kind == "cpu":
            cpu = card.name
            continue
        gpus.setdefault(card.slug, Holding(card.slug, card.name, 0)).devices += 1
        drivers.add(device.facts.driver)
        unreachable += bool(device.facts.unreachable)
    return FleetMachine(
        id=machine.id,
        name=machine.name,
        labels=dict(machine.labels),
        os=machine.os,
        gpus=list(gpus.values()),
        cpu=cpu,
        drivers=sorted(filter(None, drivers)),
        unreachable=unreachable,
        last_contact=machine.last_contact,
    )


def _summary(machines: list[FleetMachine], gpus: int, search: str, now: datetime) -> str:
    if not machines:
        return f"No machine in service matches “{search}”." if search else "No machine has reported yet."
    count = len(machines)
    holding = f"{text.counted(count, 'machine')} {text.plural(count, 'holds', 'hold')}"
    claim = f"{holding} {text.counted(gpus, 'GPU') if gpus else 'no GPU'}."
    quiet = sorted((m for m in machines if now - m.last_contact > _RECENT), key=lambda m: m.last_contact)
    if not quiet:
        return f"{claim} {text.plural(count, 'It has', 'All have')} reported in the last week."
    days = text.counted((now - quiet[0].last_contact).days, "day")
    others = f", and {len(quiet) - 1} more for over a week" if len(quiet) > 1 else ""
    return f"{claim} Nothing has come from {quiet[0].name} for {days}{others}."
