"""One machine: how each of its devices stands, and the history of one case."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from pydantic import Field

from gpuagent.definitions import DIAGNOSTICS, BackendName, Precision
from gpuagent.report import MAX_SIZE
from gpuboard import text
from gpuboard.errors import Problem, unknown
from gpuboard.lab import DeviceRecord, Lab, MachineRecord, Series
from gpuboard.placements import installed
from gpuboard.store import Store
from gpuboard.views.concerns import Concerns
from gpuboard.views.history import PlottedHistory, plotted_history
from gpuboard.views.inventory import DeviceDetail, PlacementView, device_detail, placements_in
from gpuboard.views.query import ViewQuery, check_names, page_of
from gpuboard.views.standing import (
    DeviceRow,
    DeviceStanding,
    device_row,
    device_title,
    series_by_task,
    severity,
    slot_labels,
    slot_order,
    worst_standing,
)
from gpuboard.views.twin_table import twin_table
from gpuboard.views.verification import VERIFIED, NodeVerification, latest_verification

SIDE_BY_SIDE = 18  # Sixteen GPUs and two CPUs.


class MachineQuery(ViewQuery):
    device: int | None = Field(None, description="A device's key. Default: the worst, or else the first GPU")
    workload: str | None = None
    precision: Precision | None = None
    backend: BackendName | None = Field(None, description="Default: that of a fault, or else the best")
    size: int | None = Field(
        None, ge=1, le=MAX_SIZE, description="Default: that of a fault, or else the best"
    )


@dataclass(frozen=True)
class MachineDetail:
    """`figures` and `history` are those of the device whose key is `device`.

    `side_by_side` has it and its neighbours in slot order. `troubled` has keys, the worst first.
    """

    summary: str
    id: str
    name: str
    devices: list[DeviceDetail]
    placements: list[PlacementView]
    slots: dict[int, str | None]
    troubled: list[int]
    verification: NodeVerification | None
    side_by_side: list[DeviceRow]
    device: int | None
    figures: list[DeviceStanding]
    history: PlottedHistory | None


def view_machine(
    lab: Lab, machine: MachineRecord, query: MachineQuery, store: Store, concerns: Concerns
) -> MachineDetail:
    check_names(lab, query.precision, query.backend)
    held = sorted({stay.device for stay in lab.stays_in(machine.id)}, key=slot_order)
    slots = slot_labels(held)
    # A page calls a device by its card's name, and `facts` has the reported one.
    details = [
        replace(device_detail(lab, machine, each), name=each.card.name)
        for each in held
        if each.machine_id == machine.id or each.key == query.device
    ]
    details.sort(key=lambda each: each.replaced)
    in_place = sorted(installed(lab, machine.id), key=slot_order)
    troubled = _worst_first(lab, in_place, concerns)
    view = MachineDetail(
        summary=f"{machine.name} has no devices now: they have moved, or its runs were retracted.",
        id=machine.id,
        name=machine.name,
        devices=details,
        placements=placements_in(lab, machine),
        slots=slots,
        troubled=troubled,
        verification=latest_verification(store, machine.id),
        side_by_side=[],
        device=None,
        figures=[],
        history=None,
    )
    wanted = next(iter(troubled), None) if query.device is None else query.device
    detail = next((each for each in details if wanted in (None, each.key)), None)
    if detail is None:
        if query.device is not None:
            raise Problem(404, f"{machine.name} has no device {query.device}.", field="device")
        return view

    device = lab.devices[detail.key]
    rows = {
        each.key: device_row(lab, each, slots[each.key], concerns.get(each.key, ()))
        for each in _neighbours(device, in_place)
    }
    row = rows[device.key]
    standing, history = _chosen_standing(row.standings, query), None
    if standing:
        tried = series_by_task(device)[standing.task]
        history = plotted_history(lab, machine, device, _chosen_series(tried, standing, query), tried, store)
    summary = _summary(machine, detail, row, standing)
    if query.device is None:
        summary = f"{summary} {_about_the_rest(view, in_place)}".rstrip()
    return replace(
        view,
        summary=summary,
        side_by_side=list(rows.values()),
        device=device.key,
        figures=row.standings,
        history=history,
    )


def _worst_first(lab: Lab, devices: list[DeviceRecord], concerns: Concerns) -> list[int]:
    """The keys of those in trouble."""
    severities = {
        device.key: found
        for device in devices
        if (found := severity(twin_table(lab, device.card.slug), device, concerns.get(device.key, ())))
    }
    return sorted(severities, key=severities.__getitem__, reverse=True)


def _neighbours(device: DeviceRecord, in_place: list[DeviceRecord]) -> Iterable[DeviceRecord]:
    devices = in_place if device in in_place else [*in_place, device]
    return page_of(devices, devices.index(device) // SIDE_BY_SIDE + 1, SIDE_BY_SIDE)


def _chosen_standing(standings: list[DeviceStanding], query: MachineQuery) -> DeviceStanding | None:
    if not (query.workload or query.precision) and (worst := worst_standing(standings)):
        return worst
    if query.workload:
        fitting = [one for one in standings if one.workload == query.workload]
    else:
        fitting = [one for one in standings if one.workload not in DIAGNOSTICS]
    if query.workload and not fitting:
        raise unknown("workload", query.workload, {one.workload for one in standings})
    return min(fitting, key=lambda one: (one.precision != query.precision, one.never_ran), default=None)


def _chosen_series(tried: list[Series], standing: DeviceStanding, query: MachineQuery) -> Series:
    """The one closest to what was asked for."""
    backend, size = query.backend or standing.fault_backend, query.size or standing.fault_size
    on_backend = [series for series in tried if series.backend == backend] or tried
    return next((series for series in on_backend if series.size == size), on_backend[0])


def _summary(
    machine: MachineRecord, device: DeviceDetail, row: DeviceRow, standing: DeviceStanding | None
) -> str:
    name = device_title(row.name, row.slot)
    subject = f"The {name} in {machine.name}"
    if device.status == "moved":
        return f"The {name} has moved from {machine.name}, and was last seen in {row.machine}."
    if device.status != "in_place":
        return f"{subject} was {device.status}. Its last run was on {text.day(device.last_run_at)}."
    if row.unreachable or (row.problem and not standing):
        return f"{subject} {row.problem}."
    if standing is None:
        return f"{subject} has run no benchmark yet."
    if standing.fault:
        return f"{subject} {standing.problem}."
    title = standing.task.title
    if standing.figure is None:
        return f"{subject} has no figure for {title} ({standing.gap})."
    claim = f"reaches {standing.figure.text} at {title}"
    if standing.over_card is not None:
        claim += f", {text.against(standing.over_card)} {standing.others}"
    if row.problem and row.problem != standing.problem:
        return f"{subject} {row.problem}. It {claim}."
    return f"{subject} {claim}."


def _about_the_rest(view: MachineDetail, in_place: list[DeviceRecord]) -> str:
    if (others := len(view.troubled) - 1) > 0:
        return f"{text.counted(others, 'more device')} {text.plural(others, 'needs', 'need')} a look."
    if view.troubled:
        return ""
    if view.verification:
        subject = "Part of the machine" if view.verification.partial else "The machine"
        return f"{subject} {VERIFIED[view.verification.verdict]}."
    gpus = sum(device.facts.kind == "gpu" for device in in_place)
    return f"None of the {gpus:,} GPUs is marked slow, failed or wrong." if gpus > 1 else ""
