"""A machine and its devices. Every page and route about machines starts from this."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from gpuagent.report import Device
from gpuboard.lab import DeviceRecord, Lab, MachineRecord
from gpuboard.placements import installed


@dataclass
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


@dataclass
class DeviceDetail(DeviceView):
    facts: Device
    software: dict[str, str]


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
    in_place = set(installed(lab, machine.id))
    return MachineView(
        id=machine.id,
        name=machine.name,
        labels=machine.labels,
        os=machine.os,
        first_run_at=machine.first_run_at,
        last_run_at=machine.last_run_at,
        last_contact=machine.last_contact,
        retired=machine.retired,
        devices=[_device_view(device, device not in in_place) for device in lab.devices_of(machine.id)],
    )


def device_details(lab: Lab, machine: MachineRecord) -> list[DeviceDetail]:
    views = machine_view(lab, machine).devices
    return [
        DeviceDetail(**vars(view), facts=device.facts, software=dict(device.software))
        for view, device in zip(views, lab.devices_of(machine.id), strict=True)
    ]


def _device_view(device: DeviceRecord, replaced: bool) -> DeviceView:
    return DeviceView(
        key=device.key,
        id=device.id,
        name=device.facts.name,
        card=device.card.slug,
        driver=device.facts.driver,
        unreachable=device.facts.unreachable,
        replaced=replaced,
        run_count=device.run_count,
        last_run=device.last_run_id,
        last_run_at=device.last_run_at,
    )
