"""Which of a machine's devices are in place, and which a later one has replaced."""

from collections import defaultdict, deque
from operator import attrgetter

from gpuboard.lab import DeviceRecord, Lab


def installed(lab: Lab, machine_id: str) -> list[DeviceRecord]:
    """The machine's devices that have not been replaced, the last to report last."""
    devices = sorted(lab.devices_of(machine_id), key=attrgetter("last_run_at"))
    if len(devices) < 2:
        return devices
    replaced = _replaced([device for device in devices if device.origin == "measured"])
    return [device for device in devices if device not in replaced]


def _replaced(devices: list[DeviceRecord]) -> set[DeviceRecord]:
    """A newcomer replaces what had its id or its slot, or else the last of its kind to fall silent.

    `devices` are in the order of their last runs. Each enters and leaves each collection once.
    """
    by_id: dict[str, deque[DeviceRecord]] = defaultdict(deque)
    for device in devices:
        by_id[device.id].append(device)
    reporting = deque(devices)
    silent_by_kind: dict[str, list[DeviceRecord]] = defaultdict(list)
    silent_by_slot: dict[tuple[str, str | None], list[DeviceRecord]] = defaultdict(list)
    replaced: set[DeviceRecord] = set()

    # A newcomer that gives no figure may be the old card without its driver, and so replaces nothing.
    working = [device for device in devices if device.figures]
    for new in sorted(working, key=attrgetter("first_run_at")):
        while reporting and reporting[0].last_run_at < new.first_run_at:
            old = reporting.popleft()
            silent_by_kind[old.facts.kind].append(old)
            if old.facts.pci_address:
                silent_by_slot[old.facts.kind, old.facts.pci_address].append(old)

        predecessors = set(silent_by_slot.pop((new.facts.kind, new.facts.pci_address), ()))
        same_id = by_id[new.id]
        while same_id and same_id[0].last_run_at < new.last_run_at:
            predecessors.add(same_id.popleft())
        predecessors = predecessors - replaced

        # A card that was added beside another may just have been the first to report.
        if new.run_count > 1:
            silent = silent_by_kind[new.facts.kind]
            while silent and not predecessors:
                predecessors = {silent.pop()} - replaced
        replaced |= predecessors
    return replaced
