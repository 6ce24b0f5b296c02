"""How devices, the outbox and the settings are shown."""

import json

from pydantic import ValidationError

from gpuagent.delivery.outbox import Outbox, OutboxFile
from gpuagent.devices import LocalDevice
from gpuagent.devices.api_device import AMD, INTEL, NVIDIA
from gpuagent.home.settings import AgentSettings
from gpuagent.report import Device
from gpuagent.system.terminal import counted, one_line, out

_UNITS = {NVIDIA: "SM", AMD: "CU", INTEL: "EU"}


def show_devices(devices: list[LocalDevice], as_json: bool) -> None:
    if as_json:
        print(json.dumps([_device_record(index, device) for index, device in enumerate(devices)], indent=2))
        return
    for index, device in enumerate(devices):
        out.print(f"{index:<3}{device.facts.name}", style="bold", end="")
        out.print("", *main_facts(device.facts), *_further_facts(device.facts), sep="  ")
        out.print(f"   id {device.facts.id}")
        if device.facts.unreachable:
            out.print(f"   UNREACHABLE: {device.facts.unreachable}", style="bold red")
            continue
        out.print(f"   backends: {', '.join(device.routes)}", style="green")
        for backend, reason in device.missing.items():
            out.print(f"   no {backend}: {reason}", style="yellow")
    if all(device.facts.kind == "cpu" for device in devices):
        out.print("No GPU was found. If there should be one, `gpuagent doctor` says more.")


def _device_record(index: int, device: LocalDevice) -> dict[str, object]:
    facts = device.facts.model_dump(mode="json")
    return {"index": index, **facts, "backends": list(device.routes), "missing": device.missing}


def main_facts(facts: Device) -> list[str]:
    unit = "core" if facts.kind == "cpu" else _UNITS.get(facts.vendor or "", "compute unit")
    count = facts.sm_count
    return _known(
        counted(count, unit) if count else f"{unit}s unknown",
        facts.memory_bytes and f"{facts.memory_bytes / 2**30:.1f} GiB",
        facts.driver and f"driver {facts.driver}",
    )


def _further_facts(facts: Device) -> list[str]:
    return _known(
        facts.compute_capability and f"compute {facts.compute_capability}",
        facts.chip,
        facts.pci_address and f"PCI {facts.pci_address}",
        facts.watchdog and "watchdog",
    )


def _known(*facts: object) -> list[str]:
    return [str(fact) for fact in facts if fact]


def show_outbox(outbox: Outbox, as_json: bool) -> None:
    records = [_entry_record(entry, None) for entry in outbox.queued()]
    records += [_entry_record(entry, entry.reason) for entry in outbox.aside()]
    if as_json:
        print(json.dumps(records, indent=2))
        return
    for record in records:
        run = [record[key] for key in ("started_at", "machine", "device", "id") if key in record]
        out.print(f"{record['state']:<9}", *(run or [f"unreadable: {record['file']}"]), sep="  ")
        if "reason" in record:
            out.print(f"           {record['reason']}\n           {record['file']}", style="yellow")
    if not records:
        out.print("The outbox is empty.")


def _entry_record(entry: OutboxFile, reason: str | None) -> dict[str, str]:
    record = {"state": "set aside" if reason else "queued", "file": str(entry.path)}
    if reason:
        record["reason"] = one_line(reason, 1000)
    try:
        run = entry.read()
    except (OSError, ValidationError):
        return record
    return record | {
        "id": str(run.id),
        "started_at": run.started_at.isoformat(timespec="seconds"),
        "machine": run.machine.name,
        "device": run.device.name,
    }


def show_settings(settings: AgentSettings) -> None:
    rows = {
        "name": settings.name,
        "id": settings.machine_id,
        "labels": ", ".join(f"{key}={value}" for key, value in settings.labels.items()),
        "exclude": ", ".join(settings.exclude),
        "server": settings.server,
        "token": settings.token and "set",
        "CA file": settings.ca_file,
        "state": settings.state_dir,
    }
    for title, value in rows.items():
        out.print(f"{title:<9}{value or 'none'}")
