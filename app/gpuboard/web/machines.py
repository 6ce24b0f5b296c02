"""The pages of the fleet and of one machine."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from gpuboard.http.auth import CurrentLab, CurrentStore, CurrentWatcher, admin, reader
from gpuboard.store.admin import retire_device
from gpuboard.store.runs import runs_by_date
from gpuboard.store.verifications import unfit_machines
from gpuboard.views.concerns import gather_concerns
from gpuboard.views.fleet import DEVICES_A_PAGE, FleetQuery, FleetSearch
from gpuboard.views.inventory import PlacementView
from gpuboard.views.machine import SIDE_BY_SIDE, MachineQuery, view_machine
from gpuboard.views.query import PageNumber, page_of
from gpuboard.views.repair_record import repair_record
from gpuboard.views.standing import shown_tasks
from gpuboard.web import links
from gpuboard.web.heat_cells import square
from gpuboard.web.history_chart import history_chart
from gpuboard.web.rendering import render
from gpuboard.web.verification import panel_of

router = APIRouter(include_in_schema=False, dependencies=[Depends(reader)])

_ROWS_A_PAGE = 20
_MOST_SQUARES = 1000


class FleetPageQuery(FleetQuery):
    machines_page: PageNumber = 1


class MachinePageQuery(MachineQuery):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$")
    held_page: PageNumber = 1


@router.get("/machines")
def fleet_page(
    request: Request,
    lab: CurrentLab,
    store: CurrentStore,
    watcher: CurrentWatcher,
    query: Annotated[FleetPageQuery, Query()],
) -> Response:
    now, findings = datetime.now(UTC), watcher.open_findings(lab) or []
    found = FleetSearch(lab, query.q, gather_concerns(store, findings), unfit_machines(store))
    fleet, quiet = found.overview(query.page, now), found.quiet(now)
    listed = list(dict.fromkeys([*found.unfit.values(), *quiet, *found.machines, *found.retired]))
    squares, quiet_ids = found.machines, {machine.id for machine in quiet}
    if len(squares) > _MOST_SQUARES:
        squares = [one for one in squares if one.id in found.worst_by_machine or one.id in quiet_ids]
    return render(
        request,
        "machines.html",
        fleet=fleet,
        query=query,
        tasks=shown_tasks(fleet.devices),
        has_rates=any(one.twins == 1 for row in fleet.devices for one in row.standings),
        devices_a_page=DEVICES_A_PAGE,
        squares=[
            square(one, found.worst_by_machine.get(one.id), one.id in quiet_ids)
            for one in squares[:_MOST_SQUARES]
        ],
        quiet=quiet_ids,
        rows=[(one, found.machine_row(one)) for one in page_of(listed, query.machines_page, _ROWS_A_PAGE)],
        listed=len(listed),
        rows_a_page=_ROWS_A_PAGE,
        finding_count=len(findings),
    )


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
    findings = watcher.open_findings(lab, machine.id)
    view = view_machine(lab, machine, query, store, gather_concerns(store, findings))
    json_url = links.json_url(request, links.machine_url(machine.id, "/fleet"), MachineQuery.model_fields)
    placements = sorted(view.placements, key=_held_order)
    verification_url = links.machine_url(machine.id, "/api/v1/verification")
    token = request.state.token
    return render(
        request,
        "machine.html",
        machine=machine,
        view=view,
        tasks=shown_tasks(view.side_by_side),
        side_by_side=SIDE_BY_SIDE,
        chart=history_chart(view, lab, json_url),
        findings=findings,
        verification=view.verification and panel_of(view.verification, verification_url, machine.name),
        record=repair_record(store, machine.id),
        placements=page_of(placements, query.held_page, _ROWS_A_PAGE),
        runs=runs_by_date(store, lab, machine.id, query.cursor, _ROWS_A_PAGE),
        query=query,
        rows_a_page=_ROWS_A_PAGE,
        may_retire=token is not None and token.scope == "admin" and machine.origin == "measured",
        lab=lab,
    )


@router.post("/devices/{device}/{verb}", dependencies=[Depends(admin)])
def retire_or_restore(
    device: str, verb: Literal["retire", "restore"], lab: CurrentLab, store: CurrentStore
) -> Response:
    record = lab.device(device)
    retire_device(store, record, retired=verb == "retire")
    return RedirectResponse(f"{links.machine_url(record.machine_id)}#held", 303)


def _held_order(held: PlacementView) -> tuple[bool, str, float]:
    """Those in place by slot, then those that have left, the last to leave first."""
    if held.status == "in_place":
        return False, held.slot or "~", held.device
    return True, "", -held.last_run_at.timestamp()
