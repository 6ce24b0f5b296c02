"""One machine: how each device stands, and one case over time with what changed on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from uuid import UUID

from pydantic import Field

from gpuagent.definitions import BackendName, Precision
from gpuagent.report import MAX_SIZE
from gpuboard import text
from gpuboard.errors import Problem, unknown
from gpuboard.findings.twins import against_twins, twins_of
from gpuboard.lab import DeviceRecord, HistoryPoint, Lab, MachineRecord, Series, Verdict
from gpuboard.store import Store
from gpuboard.store.history import series_history
from gpuboard.tasks import Task, in_order
from gpuboard.views.inventory import DeviceDetail, device_details
from gpuboard.views.query import ViewQuery, check_names
from gpuboard.views.shown_rate import Rate


class MachineQuery(ViewQuery):
    device: int | None = Field(None, description="A device's key. Default: the first GPU")
    workload: str | None = None
    precision: Precision | None = None
    backend: BackendName | None = Field(None, description="Default: the device's best")
    size: int | None = Field(None, ge=1, le=MAX_SIZE, description="Default: the device's best")


@dataclass(frozen=True)
class DeviceStanding:
    """The device's best figure, and its ratio to the median of its card's others. `twins` counts it too."""

    workload: str
    precision: Precision
    figure: Rate | None = None
    over_card: float | None = None
    twins: int = 0
    gap: str | None = None

    @property
    def others(self) -> str:
        count = self.twins - 1
        return text.plural(count, "its twin", f"the median of its {count} twins")


@dataclass(slots=True)
class PastResult:
    run: UUID
    at: datetime
    verdict: Verdict
    rate: float | None
    flags: list[str]


@dataclass(frozen=True)
class SoftwareChange:
    """What differed in the run at this time from the run before it."""

    at: datetime
    what: list[str]


@dataclass(frozen=True)
class PlottedHistory:
    workload: str
    precision: Precision
    size: int
    backend: BackendName
    implementation: str
    unit: str | None
    sizes: list[int]
    backends: list[BackendName]
    points: list[PastResult]
    changes: list[SoftwareChange]


@dataclass(frozen=True)
class MachineDetail:
    """`figures` and `history` are those of the device whose key is `device`."""

    summary: str
    id: str
    name: str
    devices: list[DeviceDetail]
    device: int | None
    figures: list[DeviceStanding]
    history: PlottedHistory | None


def view_machine(lab: Lab, machine: MachineRecord, query: MachineQuery, store: Store) -> MachineDetail:
    check_names(lab, query.precision, query.backend)
    # A page calls a device by its card's name, and `facts` has the reported one.
    devices = [replace(each, name=lab.devices[each.key].card.name) for each in device_details(lab, machine)]
    devices.sort(key=lambda each: (each.replaced, each.facts.kind == "cpu", each.key))
    device = next((lab.devices[each.key] for each in devices if query.device in (None, each.key)), None)
    if device is None and query.device is not None:
        raise Problem(404, f"{machine.name} has no device {query.device}.", field="device")
    if device is None:
        summary = f"{machine.name} has no devices now: they have moved, or its runs were retracted."
        return MachineDetail(
            summary, machine.id, machine.name, devices=[], device=None, figures=[], history=None
        )
    by_task, twins = _series_by_task(device), twins_of(lab, device)
    figures = {task: _standing(device, twins, task, tried) for task, tried in by_task.items()}
    task = _chosen_task(list(by_task), query)
    return MachineDetail(
        summary=_summary(machine, device, figures[task] if task else None),
        id=machine.id,
        name=machine.name,
        devices=devices,
        device=device.key,
        figures=list(figures.values()),
        history=_history(device, by_task[task], query, store) if task else None,
    )


def changes(points: Sequence[HistoryPoint]) -> list[SoftwareChange]:
    found = []
    for before, after in pairwise(points):
        old, new = ({"driver": p.driver, "OS": p.os, **p.software} for p in (before, after))
        what = [
            f"{name} {old[name]} → {now}"
            for name, now in new.items()
            if now and old.get(name) not in (None, now)
        ]
        if what:
            found.append(SoftwareChange(after.started_at, what))
    return found


def _series_by_task(device: DeviceRecord) -> dict[Task, list[Series]]:
    """Each task's series, fastest first, and then those without a figure."""
    rates = {series: figure.rate for series, figure in device.figures.items()}
    groups: dict[Task, list[Series]] = {}
    for series in sorted({*rates, *device.gaps}, key=lambda series: (-rates.get(series, 0), series)):
        groups.setdefault(Task.of(series), []).append(series)
    return {task: groups[task] for task in in_order(groups)}


def _standing(
    device: DeviceRecord, twins: list[DeviceRecord], task: Task, tried: list[Series]
) -> DeviceStanding:
    best = tried[0]
    gaps = [device.gaps[series] for series in tried if series in device.gaps]
    faults = [gap for gap in gaps if gap.verdict != "skipped"]
    if best not in device.figures:
        return DeviceStanding(task.workload, task.precision, gap=(faults or gaps)[0].text)
    figure = device.figures[best]
    compared = against_twins({best: figure.rate}, twins).get(best)
    return DeviceStanding(
        workload=task.workload,
        precision=task.precision,
        figure=replace(Rate.timed(best, figure), devices=1),
        over_card=compared.ratio if compared else None,
        twins=compared.twins + 1 if compared else 1,
        gap=faults[0].text if faults else None,
    )


def _chosen_task(tasks: list[Task], query: MachineQuery) -> Task | None:
    fitting = [task for task in tasks if query.workload in (None, task.workload)]
    if query.workload and not fitting:
        raise unknown("workload", query.workload, {task.workload for task in tasks})
    return min(fitting, key=lambda task: task.precision != query.precision, default=None)


def _history(device: DeviceRecord, tried: list[Series], query: MachineQuery, store: Store) -> PlottedHistory:
    """The series closest to what was asked for; the result names the one that it is."""
    on_backend = [series for series in tried if series.backend == query.backend] or tried
    series = next((series for series in on_backend if series.size == query.size), on_backend[0])
    points = series_history(store, device.key, series)
    return PlottedHistory(
        workload=Task.of(series).workload,
        precision=series.precision,
        size=series.size,
        backend=series.backend,
        implementation=series.implementation,
        unit=device.figures[series].unit if series in device.figures else None,
        sizes=sorted({other.size for other in tried if other.backend == series.backend}),
        backends=sorted({other.backend for other in tried}),
        points=[PastResult(p.run, p.started_at, p.verdict, p.rate, p.flags) for p in points],
        changes=changes(points),
    )


def _summary(machine: MachineRecord, device: DeviceRecord, standing: DeviceStanding | None) -> str:
    subject = f"The {device.card.name} in {machine.name}"
    if device.facts.unreachable:
        return f"{subject} cannot be reached: {device.facts.unreachable.rstrip('.')}."
    if standing is None:
        return f"{subject} has run no benchmark yet."
    title = Task(standing.workload, standing.precision).title
    if standing.figure is None:
        return f"{subject} has no figure for {title} ({standing.gap})."
    claim = f"{subject} reaches {standing.figure.text} at {title}"
    if standing.over_card is not None:
        claim += f", {text.against(standing.over_card)} {standing.others}"
    if standing.gap:
        claim += f". One of its latest results there is marked {standing.gap.partition(':')[0]}"
    return f"{claim}."
