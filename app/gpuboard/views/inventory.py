"""A machine and its devices. Every page and route about machines starts from this."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from operator import attrgetter
from typing import Literal
from uuid import UUID

from gpuagent.report import Device
from gpuboard.lab import DeviceRecord, Lab, MachineRecord

DeviceStatus = Literal["in_place", "replaced", "retired", "moved"]


@dataclass
class DeviceView:
    key: int
    id: str
    name: str
    card: str
    driver: str | None
    unreachable: str | None
    status: DeviceStatus
    replaced: bool  # No longer in place, for whichever reason.
    run_count: int
    last_run: UUID
    last_run_at: datetime


@dataclass
class DeviceDetail(DeviceView):
    facts: Device
    software: dict[str, str]


@dataclass
class PlacementView:
    """`moved_to` is the id of the machine that the device went to next, which may be the same one."""

    device: int
    id: str
    name: str
    card: str
    slot: str | None
    first_run_at: datetime
    last_run_at: datetime
    run_count: int
    status: DeviceStatus
    moved_to: str | None


@dataclass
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


def machine_view(lab: Lab, machine: MachineRecord) -> MachineView:
    return MachineView(
        id=machine.id,
        name=machine.name,
        labels=machine.labels,
        os=machine.os,
        first_run_at=machine.first_run_at,
        last_run_at=machine.last_run_at,
        last_contact=machine.last_contact,
        retired=machine.retired,
        devices=[device_view(lab, device) for device in lab.devices_of(machine.id)],
    )


def device_details(lab: Lab, machine: MachineRecord) -> list[DeviceDetail]:
    """Of the devices whose latest run came from the machine."""
    return [device_detail(lab, machine, device) for device in lab.devices_of(machine.id)]


def device_detail(lab: Lab, machine: MachineRecord, device: DeviceRecord) -> DeviceDetail:
    detail = DeviceDetail(
        **vars(device_view(lab, device)), facts=device.facts, software=dict(device.software)
    )
    return detail if device.machine_id == machine.id else replace(detail, status="moved", replaced=True)


def placements_in(lab: Lab, machine: MachineRecord) -> list[PlacementView]:
    """Every device that the machine has held, the first to arrive first."""
    views = []
    for stay in sorted(lab.stays_in(machine.id), key=attrgetter("placement.first_run_at", "device.key")):
        device, placement = stay.device, stay.placement
        later = device.placements[device.placements.index(placement) + 1 :]
        view = PlacementView(
            device=device.key,
            id=device.id,
            name=device.card.name,
            card=device.card.slug,
            slot=placement.slot,
            first_run_at=placement.first_run_at,
            last_run_at=placement.last_run_at,
            run_count=placement.run_count,
            status="moved" if later else _status(lab, device),
            moved_to=later[0].machine_id if later else None,
        )
        views.append(view)
    return views


def _status(lab: Lab, device: DeviceRecord) -> DeviceStatus:
    if device.retired:
        return "retired"
    return "in_place" if lab.is_in_place(device) else "replaced"


def device_view(lab: Lab, device: DeviceRecord) -> DeviceView:
    return DeviceView(
        key=device.key,
        id=device.id,
        name=device.facts.name,
        card=device.card.slug,
        driver=device.facts.driver,
        unreachable=device.facts.unreachable,
        status=_status(lab, device),
        replaced=not lab.is_in_place(device),
        run_count=device.run_count,
        last_run=device.last_run_id,
        last_run_at=device.last_run_at,
    )
