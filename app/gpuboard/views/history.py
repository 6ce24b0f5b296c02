"""One case of one device over time, with what changed on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from uuid import UUID

from gpuagent.definitions import BackendName, Precision
from gpuboard.lab import DeviceRecord, HistoryPoint, Lab, MachineRecord, Series, Verdict
from gpuboard.store import Store
from gpuboard.store.history import series_history
from gpuboard.tasks import Task
from gpuboard.views.twin_table import twin_table


@dataclass(slots=True)
class PastResult:
    run: UUID
    at: datetime
    elsewhere: str | None  # The name of the machine that gave it, if that is another one.
    verdict: Verdict
    rate: float | None
    flags: list[str]
    result: int  # Its place among the run's results.
    reason: str | None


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
    twins_rate: float | None  # Their median now.


def plotted_history(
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
            PastResult(
                p.run, p.started_at, others.get(p.machine_id), p.verdict, p.rate, p.flags, p.result, p.reason
            )
            for p in points
        ],
        changes=_changes(lab, machine, points),
        twins_rate=twin_table(lab, device.card.slug).twins_rate(device, series),
    )


def _changes(lab: Lab, machine: MachineRecord, points: Sequence[HistoryPoint]) -> list[SoftwareChange]:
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
