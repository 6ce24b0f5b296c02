"""The lab as the detectors see it: its assessed devices, which of them are gone, and their twins."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from gpuboard import text
from gpuboard.findings import slow_devices, twins
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.grouping import grouped
from gpuboard.findings.schedules import Schedule
from gpuboard.findings.vanishing import vanished_among
from gpuboard.lab import Lab, MachineRecord, Placement


@dataclass(frozen=True)
class Context:
    """Retired devices are left out. Replaced ones, and those of retired machines, are in `assessed` alone."""

    lab: Lab
    now: datetime
    assessed: Sequence[Assessment]
    present: Sequence[Assessment]
    vanished: Sequence[Assessment]
    reporters: Mapping[str, Sequence[Assessment]]  # Of each machine, even if they have left it or retired.
    schedules: Mapping[str, Schedule]  # Of machines.
    comparisons: Mapping[str, slow_devices.TwinComparison]

    def machines(self, members: Iterable[Assessment], at: datetime | None = None) -> list[MachineRecord]:
        """Where they were `at` that time, or are now. The same goes for `label` and `subject`."""
        found = {self.lab.machines[one.device.placement_at(at).machine_id] for one in members}
        return sorted(found, key=lambda machine: (machine.name, machine.id))

    def label(self, one: Assessment, at: datetime | None = None) -> str:
        """The machine's name, and the device's slot if the machine has more of that card."""
        device, placement = one.device, one.device.placement_at(at)
        name = self.lab.machines[placement.machine_id].name
        has_more = any(
            other.card.slug == device.card.slug and other.key != device.key and self.lab.is_in_place(other)
            for other in self.lab.devices_of(placement.machine_id)
        )
        # Once it has left, its slot would point to another card.
        is_there = placement is device.placements[-1] and self.lab.is_in_place(device)
        return f"{name} ({(is_there and placement.slot) or device.id})" if has_more else name

    def whereabouts(self, one: Assessment, at: datetime) -> str:
        """To end a statement on what happened `at` that time, if the device has left that machine."""
        device = one.device
        if device.placement_at(at).machine_id != device.machine_id:
            return f". It has since moved to {self.lab.machines[device.machine_id].name}"
        return "" if self.lab.is_in_place(device) else ". It has since been replaced"

    def subject(self, members: Sequence[Assessment], at: datetime | None = None) -> str:
        """The start of a sentence: "The H100 in lab-07", or "12 devices in lab-01, lab-02 and 10 more"."""
        if len(members) == 1:
            return f"The {members[0].device.card.name} in {self.label(members[0], at)}"
        cards = {one.device.card.name for one in members}
        noun = f"{cards.pop()} devices" if len(cards) == 1 else "devices"
        names = (machine.name for machine in self.machines(members, at))
        return f"{len(members):,} {noun} in {text.listed(names)}"


def build_context(
    lab: Lab, assessed: Sequence[Assessment], now: datetime, earlier: Context | None = None
) -> Context:
    """Cards whose devices are as they were in `earlier` are not compared again."""
    kept = _kept_schedules(assessed)
    reporters = defaultdict(list)
    for one in assessed:
        for machine_id in one.last_runs:
            reporters[machine_id].append(one)
    in_service = (one for one in assessed if lab.is_in_service(one.device))
    by_machine = grouped(in_service, lambda one: one.device.machine_id)
    vanished = list(vanished_among(lab, assessed, by_machine, kept))
    gone = set(vanished)
    present = [one for neighbours in by_machine.values() for one in neighbours if one not in gone]

    comparisons = {}
    for slug, alike in grouped(present, lambda one: one.device.card.slug).items():
        speeds = {one: one.speed for one in alike if one.speed}
        known = earlier.comparisons.get(slug) if earlier else None
        if known and list(known.speeds) == list(speeds):
            comparisons[slug] = known
        elif speeds:
            comparisons[slug] = slow_devices.compare(speeds, twins.reference_log_rates(lab, slug))
    assessed = [one for one in assessed if not one.device.retired]
    schedules = {place.machine_id: schedule for place, schedule in kept}
    return Context(lab, now, assessed, present, vanished, reporters, schedules, comparisons)


def _kept_schedules(assessed: Iterable[Assessment]) -> list[tuple[Placement, Schedule]]:
    """The last to be kept last. A machine's schedule outlasts the card that showed it."""
    kept = [
        (placement, one.schedules[placement.machine_id])
        for one in assessed
        for placement in one.device.placements
        if placement.machine_id in one.schedules
    ]
    return sorted(kept, key=lambda pair: pair[0].last_run_at)
