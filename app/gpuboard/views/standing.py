"""How a device stands on each task, and what is most wrong with it: a row of the heat map."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple
from uuid import UUID
from weakref import WeakKeyDictionary

from gpuagent.definitions import DIAGNOSTICS, BackendName, Precision
from gpuboard import text
from gpuboard.figures import Verdict, still_measured
from gpuboard.lab import DeviceRecord, Gap, Lab, Series
from gpuboard.tasks import Task, in_order
from gpuboard.views.concerns import Concern
from gpuboard.views.shown_rate import Rate
from gpuboard.views.twin_table import TwinTable, twin_table

# The worst first.
FAULTS: dict[Verdict, str] = {
    "wrong": "gave a wrong answer",
    "failed": "failed",
    "impossible": "claimed an impossible rate",
}
# A case that was tried once, long before the device's last run, no longer describes it.
_FAULT_LASTS = timedelta(days=30)
_MOST_REMEMBERED = 1000


class Trouble(IntEnum):
    NONE = 0
    FINDING = 1
    SLOW = 2
    FAILING = 3
    WRONG = 4


class Severity(NamedTuple):
    trouble: Trouble
    slowness: float


@dataclass(slots=True)
class DeviceStanding:
    """A device's best figure at a task, and its ratio to the median of its card's others.

    `twins` counts the device too. The `twins_left_out` have no figure at the task, or only a flagged one.
    `slowness` is the gap as a multiple of the least that counts as slow.
    """

    workload: str
    precision: Precision
    figure: Rate | None = None
    over_card: float | None = None
    twins: int = 0
    twins_left_out: int = 0
    gap: str | None = None
    slowness: float = 0
    fault: Verdict | None = None
    fault_backend: BackendName | None = None
    fault_size: int | None = None
    never_ran: bool = False  # It has always been skipped, as for hardware that the card lacks.

    @property
    def task(self) -> Task:
        return Task(self.workload, self.precision)

    @property
    def others(self) -> str:
        count = self.twins - 1
        if self.twins_left_out:
            some = text.plural(count, "one", f"the median of {count:,}")
            return f"{some} of its {count + self.twins_left_out:,} twins"
        return text.plural(count, "its twin", f"the median of its {count:,} twins")

    @property
    def problem(self) -> str | None:
        if self.fault:
            return f"{FAULTS[self.fault]} at {self.task.title}"
        if self.trouble and self.over_card:
            return f"is {text.against(self.over_card)} {self.others} at {self.task.title}"
        return None

    @property
    def trouble(self) -> Trouble:
        if self.fault:
            return Trouble.WRONG if self.fault == "wrong" else Trouble.FAILING
        return Trouble.SLOW if self.slowness >= 1 else Trouble.NONE


@dataclass(slots=True)
class DeviceRow:
    """`problem` completes a sentence about the device. The grave `concerns` come first."""

    device: int
    card: str
    name: str
    slot: str | None
    machine_id: str
    machine: str
    driver: str | None
    power_limit_watts: float | None
    last_run: UUID
    last_run_at: datetime
    unreachable: str | None
    problem: str | None
    concerns: list[Concern]
    standings: list[DeviceStanding]


def severity(table: TwinTable, device: DeviceRecord, concerns: Sequence[Concern] = ()) -> Severity | None:
    """None for a device in no trouble. It is quick enough to sort a large lab by."""
    slowness = table.greatest_slowness[table.rows[device.key]]
    trouble = Trouble.SLOW if slowness >= 1 else Trouble.FINDING if concerns else None
    if device.facts.unreachable or (concerns and concerns[0].is_grave):
        trouble = Trouble.FAILING
    for gap in device.gaps.values():
        if gap.verdict in FAULTS and _lasts(device, gap):
            if gap.verdict == "wrong":
                return Severity(Trouble.WRONG, slowness)
            trouble = Trouble.FAILING
    return Severity(trouble, slowness) if trouble else None


def _lasts(device: DeviceRecord, gap: Gap) -> bool:
    return device.last_run_at - gap.at < _FAULT_LASTS


def slot_order(device: DeviceRecord) -> tuple[bool, str, int]:
    return device.facts.kind == "cpu", device.facts.pci_address or "", device.key


def slot_text(address: str) -> str:
    return address.removeprefix("0000:")


def slot_labels(devices: Sequence[DeviceRecord]) -> dict[int, str | None]:
    """What tells one machine's devices apart. A key is added where card and slot leave that open."""
    slots = {device.key: slot_text(device.facts.pci_address or "") for device in devices}
    alike = Counter((device.card.name, slots[device.key]) for device in devices)
    for device in devices:
        if alike[device.card.name, slots[device.key]] > 1:
            slots[device.key] = f"{slots[device.key]} #{device.key}".strip()
    return {key: slot or None for key, slot in slots.items()}


def device_title(name: str, slot: str | None) -> str:
    return f"{name} ({slot})" if slot else name


def device_row(lab: Lab, device: DeviceRecord, slot: str | None, concerns: Sequence[Concern]) -> DeviceRow:
    table = twin_table(lab, device.card.slug)
    standings = [_compared(table, device, own) for own in _own_standings(device)]
    return DeviceRow(
        device=device.key,
        card=device.card.slug,
        name=device.card.name,
        slot=slot,
        machine_id=device.machine_id,
        machine=lab.machines[device.machine_id].name,
        driver=device.facts.driver,
        power_limit_watts=device.facts.power_limit_watts,
        last_run=device.last_run_id,
        last_run_at=device.last_run_at,
        unreachable=device.facts.unreachable,
        problem=_problem(device, worst_standing(standings), concerns),
        concerns=list(dict.fromkeys(concerns)),
        standings=standings,
    )


def worst_standing(standings: Iterable[DeviceStanding]) -> DeviceStanding | None:
    """Of those that read the same in whole per cent, the first."""
    troubled = (standing for standing in standings if standing.trouble)
    return max(troubled, key=lambda one: (one.trouble, -round(one.over_card or 1, 2)), default=None)


def _problem(device: DeviceRecord, worst: DeviceStanding | None, concerns: Sequence[Concern]) -> str | None:
    if device.facts.unreachable:
        return f"cannot be reached: {device.facts.unreachable.rstrip('.')}"
    if worst and (worst.fault or not (concerns and concerns[0].is_grave)):
        return worst.problem
    return concerns[0].problem if concerns else None


def shown_tasks(rows: Iterable[DeviceRow]) -> dict[Task, str | None]:
    """Those that any of the devices has run, with their units. A check shows only when it fails."""
    units: dict[tuple[str, Precision], str | None] = {}
    for row in rows:
        for one in row.standings:
            if one.fault or not (one.never_ran or one.workload in DIAGNOSTICS):
                key = one.workload, one.precision
                units[key] = one.figure.unit if one.figure else units.get(key)
    return {task: units[task] for task in in_order(Task(*key) for key in units)}


def series_by_task(device: DeviceRecord) -> dict[Task, list[Series]]:
    """In each, those that it still runs, fastest first, then those that it has left, then the unrated."""
    groups = defaultdict(list)
    for series in {*device.figures, *device.gaps}:
        groups[Task.of(series)].append(series)
    for tried in groups.values():
        figures = {series: device.figures[series] for series in tried if series in device.figures}
        current = still_measured(figures)
        tried.sort(key=lambda one: (one not in current, -(device.figures.rate_of(one) or 0), one))
    return {task: groups[task] for task in in_order(groups)}


# Weak, so that a device's earlier records, which may be large, are not kept alive.
_remembered: WeakKeyDictionary[DeviceRecord, list[DeviceStanding]] = WeakKeyDictionary()


def _own_standings(device: DeviceRecord) -> list[DeviceStanding]:
    if (standings := _remembered.get(device)) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        standings = [_own_standing(device, task, tried) for task, tried in series_by_task(device).items()]
        _remembered[device] = standings
    return standings


def _own_standing(device: DeviceRecord, task: Task, tried: list[Series]) -> DeviceStanding:
    standing = DeviceStanding(task.workload, task.precision)
    gaps = {series: device.gaps[series] for series in tried if series in device.gaps}
    if figure := device.figures.get(tried[0]):
        standing.figure, standing.twins = replace(Rate.timed(tried[0], figure), devices=1), 1
    notable = [gap for gap in gaps.values() if gap.verdict != "skipped"]
    standing.never_ran = not (figure or notable)
    if reasons := notable if figure or notable else list(gaps.values()):
        standing.gap = reasons[0].text
    for verdict in FAULTS:
        for series, gap in gaps.items():
            if gap.verdict == verdict and _lasts(device, gap):
                return replace(
                    standing,
                    gap=gap.text,
                    fault=verdict,
                    fault_backend=series.backend,
                    fault_size=series.size,
                )
    return standing


def _compared(table: TwinTable, device: DeviceRecord, own: DeviceStanding) -> DeviceStanding:
    task = own.task
    if (compared := table.ratio(device, task)) is None:
        return own
    return replace(
        own,
        over_card=compared.ratio,
        twins=compared.twins + 1,
        twins_left_out=table.twin_count(device) - compared.twins,
        slowness=table.slowness(device, task),
    )
