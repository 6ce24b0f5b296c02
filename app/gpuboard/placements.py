"""Which of a machine's devices are in place, and which a later one has replaced."""

from collections import defaultdict, deque
from collections.abc import Iterable
from operator import attrgetter

from gpuboard.lab import DeviceRecord, Lab, Stay


def installed(lab: Lab, machine_id: str) -> list[DeviceRecord]:
    """The devices that the machine holds now, the last to report last."""
    return sorted(filter(lab.is_in_place, lab.devices_of(machine_id)), key=attrgetter("last_run_at"))


def replaced_among(stays: Iterable[Stay]) -> frozenset[int]:
    """The keys of the devices that were last seen in one machine, and whose place another has taken."""
    measured = [stay for stay in stays if stay.device.origin == "measured"]
    measured.sort(key=attrgetter("placement.last_run_at"))
    ended = _succeeded(measured) | _crowded_out(measured)
    return frozenset(stay.device.key for stay in ended if stay.is_latest)


def _can_replace(stay: Stay) -> bool:
    """A device that has given no result may be the old card without its driver."""
    return bool(stay.device.figures or stay.device.gaps)


def _succeeded(stays: list[Stay]) -> set[Stay]:
    """A newcomer replaces what had its id or its slot, or else the last of its kind to fall silent.

    `stays` are in the order of their last runs. Each enters and leaves each collection once.
    """
    by_id: dict[str, deque[Stay]] = defaultdict(deque)
    for stay in stays:
        by_id[stay.device.id].append(stay)
    reporting = deque(stays)
    silent_by_kind: dict[str, list[Stay]] = defaultdict(list)
    silent_by_slot: dict[str | None, list[Stay]] = defaultdict(list)
    replaced: set[Stay] = set()

    for new in sorted(filter(_can_replace, stays), key=attrgetter("placement.first_run_at")):
        while reporting and reporting[0].placement.last_run_at < new.placement.first_run_at:
            old = reporting.popleft()
            silent_by_kind[old.device.facts.kind].append(old)
            if old.placement.slot:
                silent_by_slot[old.placement.slot].append(old)

        predecessors = set(silent_by_slot.pop(new.placement.slot, ()))
        same_id = by_id[new.device.id]
        while same_id and same_id[0].placement.last_run_at < new.placement.last_run_at:
            predecessors.add(same_id.popleft())
        predecessors = predecessors - replaced

        # A card that was added beside another may just have been the first to report.
        if new.placement.run_count > 1:
            silent = silent_by_kind[new.device.facts.kind]
            while silent and not predecessors:
                predecessors = {silent.pop()} - replaced
        replaced |= predecessors
    return replaced


def _crowded_out(stays: list[Stay]) -> set[Stay]:
    """A slot holds the card that reported from it last, as when one is back from repair. Slices share one."""
    holders = {stay.placement.slot: stay for stay in stays if stay.placement.slot and _can_replace(stay)}
    return {
        stay
        for stay in stays
        if (holder := holders.get(stay.placement.slot or ""))
        and stay.placement.last_run_at < holder.placement.last_run_at
        and not (stay.device.facts.partition and holder.device.facts.partition)
    }
