"""The pages of the fleet and of one machine."""

from collections import Counter
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from gpuagent.report import format_rate
from gpuboard import text
from gpuboard.figures import COUNTED
from gpuboard.http.auth import CurrentLab, CurrentStore, CurrentWatcher, reader
from gpuboard.http.parameters import Search
from gpuboard.lab import DeviceRecord
from gpuboard.store.runs import RunFilter, list_runs
from gpuboard.tasks import Task
from gpuboard.views.fleet import Fleet, view_fleet
from gpuboard.views.machine import MachineQuery, PastResult, PlottedHistory, view_machine
from gpuboard.views.repair_record import repair_record
from gpuboard.web import links
from gpuboard.web.card_charts import unit_symbol
from gpuboard.web.charts import Axis, Bar, Chart, Line, bar_chart, line_chart
from gpuboard.web.colours import NEUTRAL, card_colour
from gpuboard.web.rendering import render
from gpuboard.web.verification import verification_panel

router = APIRouter(include_in_schema=False, dependencies=[Depends(reader)])

_CHARTED_CARDS = 5
_LISTED_RUNS = 20
_MARKED_CHANGES = 20
_CONTACT_AGES = {
    "In the last day": 1,
    "1 to 7 days ago": 7,
    "7 to 30 days ago": 30,
    "Longer ago": float("inf"),
}


class MachinePageQuery(MachineQuery):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$")


@router.get("/machines")
def fleet_page(request: Request, lab: CurrentLab, watcher: CurrentWatcher, q: Search = "") -> Response:
    now = datetime.now(UTC)
    fleet, json_url = view_fleet(lab, q, now), links.json_url(request, "/fleet", ["q"])
    charts = [_holdings(fleet, json_url)] if fleet.cards else []
    charts += [_contact(fleet, now, json_url)] if fleet.items else []
    findings = Counter(
        machine.id for finding in watcher.open_findings(lab) or () for machine in finding.machines
    )
    return render(request, "machines.html", fleet=fleet, search=q, charts=charts, findings=findings)


@router.get("/machines/{machine_id:path}")
def machine_page(
    machine_id: str,
    request: Request,
    lab: CurrentLab,
    store: CurrentStore,
    watcher: CurrentWatcher,
    query: Annotated[MachinePageQuery, Query()],
) -> Response:
    machine = lab.machine(machine_id)
    view = view_machine(lab, machine, query, store)
    json_url = links.json_url(request, links.machine_url(machine.id, "/fleet"), MachineQuery.model_fields)
    chart = None
    if view.history and view.device:
        chart = _history(view.history, lab.devices[view.device], json_url)
    runs = list_runs(store, lab, RunFilter(machines=[machine.id]), query.cursor, _LISTED_RUNS)
    return render(
        request,
        "machine.html",
        machine=machine,
        view=view,
        devices_by_card=Counter(device.card for device in view.devices),
        chart=chart,
        findings=watcher.open_findings(lab, machine.id),
        verification=verification_panel(store, machine.id),
        record=repair_record(store, machine.id),
        runs=runs,
        cards=lab.cards,
    )


def _holdings(fleet: Fleet, json_url: str) -> Chart:
    bars = [
        Bar(held.name, held.devices, f"{held.devices:,}", card_colour(held.card), url=f"/cards/{held.card}")
        for held in fleet.cards[:_CHARTED_CARDS]
    ]
    total = len(fleet.cards)
    caption = f"The commonest {len(bars)} of {total} cards." if total > len(bars) else ""
    return bar_chart("Devices by card", bars, "devices", json_url, caption, counts=True)


def _contact(fleet: Fleet, now: datetime, json_url: str) -> Chart:
    counts = dict.fromkeys(_CONTACT_AGES, 0)
    for machine in fleet.items:
        days = (now - machine.last_contact).days
        counts[next(label for label, limit in _CONTACT_AGES.items() if days < limit)] += 1
    bars = [Bar(label, count, f"{count:,}") for label, count in counts.items()]
    return bar_chart("Last contact", bars, "machines", json_url, counts=True)


def _history(history: PlottedHistory, device: DeviceRecord, json_url: str) -> Chart | None:
    rated = [point for point in history.points if point.rate]
    counted = [point for point in rated if not point.elsewhere and point.verdict in COUNTED]
    left_out = [point for point in rated if not point.elsewhere and point.verdict not in COUNTED]
    if not rated:
        return None
    styles = (
        (counted, "Results", card_colour(device.card.slug), "lines+markers"),
        (left_out, "Left out of rankings", NEUTRAL, "markers"),
        ([point for point in rated if point.elsewhere], "In other machines", NEUTRAL, "markers"),
    )
    lines = [
        Line(
            name=name,
            x=[point.at for point in points],
            y=[point.rate for point in points],
            colour=colour,
            origin=device.origin,
            mode=mode,
            details=[_detail(point, history.unit) for point in points],
            urls=[f"/runs/{point.run}" for point in points],
        )
        for points, name, colour, mode in styles
        if points
    ]
    software = text.software_text(history.backend, history.implementation)
    task = Task(history.workload, history.precision)
    title = f"{task.title}, {software}, N = {text.size_text(history.size)}"
    marks = [(change.at, ", ".join(change.what)) for change in history.changes[-_MARKED_CHANGES:]]
    unrated = len(history.points) - len(rated)
    caption = "A point opens its run." + (f" {text.counted(unrated, 'run')} gave no rate." if unrated else "")
    y = Axis(unit_symbol(history.unit), from_zero=True)
    return line_chart(title, lines, Axis("Time, UTC"), y, json_url, caption, marks)


def _detail(point: PastResult, unit: str | None) -> str:
    rate = format_rate(point.rate or 0, unit or "work")
    where = f" in {point.elsewhere}" if point.elsewhere else ""
    return "; ".join((f"{point.at:%Y-%m-%d %H:%M} UTC{where}", rate, point.verdict, *point.flags))
