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
from gpuboard.figures import still_measured
from gpuboard.findings.twins import against_twins, twins_of
from gpuboard.lab import DeviceRecord, HistoryPoint, Lab, MachineRecord, Series, Verdict
from gpuboard.store import Store
from gpuboard.store.history import series_history
from gpuboard.tasks import Task, in_order
from gpuboard.views.inventory import DeviceDetail, PlacementView, device_detail, placements_in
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
    elsewhere: str | None  # The name of the machine that gave it, if that is another one.
    verdict: Verdict
    rate: float | None
    flags: list[str]


@dataclass(frozen=True)
class SoftwareChange:
    """What differed in the run at this time from the run before it: versions, or else the machine."""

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
    placements: list[PlacementView]
    device: int | None
    figures: list[DeviceStanding]
    history: PlottedHistory | None


def view_machine(lab: Lab, machine: MachineRecord, query: MachineQuery, store: Store) -> MachineDetail:
    check_names(lab, query.precision, query.backend)
    held = dict.fromkeys(stay.device for stay in lab.stays_in(machine.id))
    # A page calls a device by its card's name, and `facts` has the reported one.
    devices = [
        replace(device_detail(lab, machine, each), name=each.card.name)
        for each in held
        if each.machine_id == machine.id or each.key == query.device
    ]
    devices.sort(key=lambda each: (each.replaced, each.facts.kind == "cpu", each.key))
    placements = placements_in(lab, machine)
    shown = next((each for each in devices if query.device in (None, each.key)), None)
    if shown is None and query.device is not None:
        raise Problem(404, f"{machine.name} has no device {query.device}.", field="device")
    if shown is None:
        summary = f"{machine.name} has no devices now: they have moved, or its runs were retracted."
        return MachineDetail(
            summary, machine.id, machine.name, [], placements, device=None, figures=[], history=None
        )
    device = lab.devices[shown.key]
    by_task, twins = _series_by_task(device), twins_of(lab, device)
    figures = {task: _standing(device, twins, task, tried) for task, tried in by_task.items()}
    task = _chosen_task(list(by_task), query)
    return MachineDetail(
        summary=_summary(lab, machine, shown, figures[task] if task else None),
        id=machine.id,
        name=machine.name,
        devices=devices,
        placements=placements,
        device=device.key,
        figures=list(figures.values()),
        history=_history(lab, machine, device, _chosen_series(by_task[task], query), by_task[task], store)
        if task
        else None,
    )


def changes(lab: Lab, machine: MachineRecord, points: Sequence[HistoryPoint]) -> list[SoftwareChange]:
    """Moves, and upgrades of this machine. That another machine has other software is no upgrade."""
    found = []
    for before, after in pairwise(points):
        if before.machine_id != after.machine_id:
            source, target = (lab.machines[point.machine_id].name for point in (before, after))
            found.append(SoftwareChange(after.started_at, [f"moved from {source} to {target}"]))
        elif after.machine_id == machine.id and (what := _upgrades(before, after)):
            found.append(SoftwareChange(after.started_at, what))
    return found


def _upgrades(before: HistoryPoint, after: HistoryPoint) -> list[str]:
    old, new = ({"driver": p.driver, "OS": p.os, **p.software} for p in (before, after))
    return [
        f"{name} {old[name]} → {now}" for name, now in new.items() if now and old.get(name) not in (None, now)
    ]


def _series_by_task(device: DeviceRecord) -> dict[Task, list[Series]]:
    groups: dict[Task, list[Series]] = {}
    for series in {*device.figures, *device.gaps}:
        groups.setdefault(Task.of(series), []).append(series)
    return {task: _best_first(device, groups[task]) for task in in_order(groups)}


def _best_first(device: DeviceRecord, tried: list[Series]) -> list[Series]:
    """Those that it still runs, fastest first, then those that it has left, then those without a figure."""
    figures = {series: device.figures[series] for series in tried if series in device.figures}
    current = still_measured(figures)
    return sorted(
        tried, key=lambda one: (one not in current, -figures[one].rate if one in figures else 0, one)
    )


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


def _chosen_series(tried: list[Series], query: MachineQuery) -> Series:
    """The one closest to what was asked for."""
    on_backend = [series for series in tried if series.backend == query.backend] or tried
    return next((series for series in on_backend if series.size == query.size), on_backend[0])


def _history(
    lab: Lab, machine: MachineRecord, device: DeviceRecord, series: Series, tried: list[Series], store: Store
) -> PlottedHistory:
    # A run that was stored after `lab` was taken may come from a machine that it lacks.
    points = [p for p in series_history(store, device.key, series) if p.machine_id in lab.machines]
    others = {p.machine_id: lab.machines[p.machine_id].name for p in points if p.machine_id != machine.id}
    return PlottedHistory(
        workload=Task.of(series).workload,
        precision=series.precision,
        size=series.size,
        backend=series.backend,
        implementation=series.implementation,
        unit=device.figures[series].unit if series in device.figures else None,
        sizes=sorted({other.size for other in tried if other.backend == series.backend}),
        backends=sorted({other.backend for other in tried}),
        points=[
            PastResult(p.run, p.started_at, others.get(p.machine_id), p.verdict, p.rate, p.flags)
            for p in points
        ],
        changes=changes(lab, machine, points),
    )


def _summary(lab: Lab, machine: MachineRecord, device: DeviceDetail, standing: DeviceStanding | None) -> str:
    subject = f"The {device.name} in {machine.name}"
    if device.status == "moved":
        now_in = lab.machines[lab.devices[device.key].machine_id]
        return f"The {device.name} has moved from {machine.name}, and was last seen in {now_in.name}."
    if device.status != "in_place":
        return f"{subject} was {device.status}. Its last run was on {text.day(device.last_run_at)}."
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
