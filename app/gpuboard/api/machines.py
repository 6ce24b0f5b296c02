"""Machines and their devices."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Response
from msgspec.structs import asdict
from pydantic import BaseModel, Field

from gpuboard.api.filters import chosen_cards
from gpuboard.http.auth import CurrentLab, reader
from gpuboard.http.responses import json_response
from gpuboard.lab import DeviceRecord, Lab, MachineRecord
from gpuboard.placements import installed
from gpuboard.store.runs import Page

router = APIRouter(prefix="/api/v1", tags=["machines"], dependencies=[Depends(reader)])


class MachineParameters(BaseModel):
    card: list[str] = Field([], max_length=100, description="Machines that hold this card")
    retired: bool | None = None
    cursor: str | None = Field(None, description="The `next` of the page before")
    limit: int = Field(1000, ge=1, le=1000)


@dataclass(slots=True)
class DeviceView:
    key: int
    id: str
    name: str
    card: str
    driver: str | None
    unreachable: str | None
    replaced: bool
    run_count: int
    last_run: UUID
    last_run_at: datetime


@dataclass(slots=True)
class MachineView:
    id: str
    name: str
    labels: Mapping[str, str]
    os: str | None
    first_run_at: datetime
    last_run_at: datetime
    last_contact: datetime
    retired: bool
    devices: list[DeviceView]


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
    """One machine, by id or name, with each device's facts, current figures and gaps."""
    record = lab.machine(machine)
    view = machine_view(lab, record)
    details = [
        _fields(summary) | _details(device)
        for summary, device in zip(view.devices, lab.devices_of(record.id), strict=True)
    ]
    return json_response(_fields(view) | {"devices": details})


def machine_view(lab: Lab, machine: MachineRecord) -> MachineView:
    in_place = installed(lab, machine.id)
    return MachineView(
        machine.id,
        machine.name,
        machine.labels,
        machine.os,
        machine.first_run_at,
        machine.last_run_at,
        machine.last_contact,
        machine.retired,
        [_device_view(device, device not in in_place) for device in lab.devices_of(machine.id)],
    )


def _device_view(device: DeviceRecord, replaced: bool) -> DeviceView:
    facts = device.facts
    return DeviceView(
        device.key,
        facts.id,
        facts.name,
        device.card.slug,
        facts.driver,
        facts.unreachable,
        replaced,
        device.run_count,
        device.last_run_id,
        device.last_run_at,
    )


def _details(device: DeviceRecord) -> dict[str, object]:
    return {
        "facts": device.facts,
        "software": device.software,
        "figures": [asdict(series) | figure._asdict() for series, figure in device.figures.items()],
        "gaps": [asdict(series) | gap._asdict() for series, gap in sorted(device.gaps.items())],
    }


def _fields(view: DeviceView | MachineView) -> dict[str, object]:
    return {name: getattr(view, name) for name in view.__slots__}
