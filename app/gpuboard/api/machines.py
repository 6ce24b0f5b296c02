"""Machines and their devices."""

from operator import attrgetter
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from msgspec.structs import asdict
from pydantic import BaseModel, Field

from gpuboard.http.auth import CurrentLab, reader
from gpuboard.http.parameters import chosen_cards
from gpuboard.http.responses import json_response
from gpuboard.lab import DeviceRecord
from gpuboard.placements import installed
from gpuboard.store.runs import Page
from gpuboard.views.inventory import MachineView, device_details, machine_view, placements_in

router = APIRouter(prefix="/api/v1", tags=["machines"], dependencies=[Depends(reader)])


class MachineParameters(BaseModel):
    card: list[str] = Field([], max_length=100, description="Machines that hold this card")
    retired: bool | None = None
    cursor: str | None = Field(None, description="The `next` of the page before")
    limit: int = Field(1000, ge=1, le=1000)


@router.get("/machines", response_model=Page[MachineView])
def get_machines(lab: CurrentLab, query: Annotated[MachineParameters, Query()]) -> Response:
    """The lab's machines, in the order of their ids."""
    cards = chosen_cards(lab, query.card)
    passing = [
        machine
        for machine in sorted(lab.machines.values(), key=attrgetter("id"))
        if machine.origin == "measured"
        and machine.id > (query.cursor or "")
        and query.retired in (None, machine.retired)
        and (not cards or any(d.card.slug in cards for d in installed(lab, machine.id)))
    ]
    shown = passing[: query.limit]
    following = shown[-1].id if len(passing) > len(shown) else None
    return json_response(Page([machine_view(lab, machine) for machine in shown], following))


@router.get("/machines/{machine:path}")
def get_machine(lab: CurrentLab, machine: str) -> Response:
    """One machine, by id or name, with each device's facts, figures and gaps, and all that it has held."""
    record = lab.machine(machine)
    devices = [vars(device) | _results(lab.devices[device.key]) for device in device_details(lab, record)]
    return json_response(
        vars(machine_view(lab, record)) | {"devices": devices, "placements": placements_in(lab, record)}
    )


def _results(device: DeviceRecord) -> dict[str, object]:
    return {
        "figures": [asdict(series) | figure._asdict() for series, figure in device.figures.items()],
        "gaps": [asdict(series) | gap._asdict() for series, gap in sorted(device.gaps.items())],
    }
