"""The lab as the detectors see it: its assessed devices, which of them are gone, and their twins."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter

from gpuboard import text
from gpuboard.figures.columns import Floats
from gpuboard.findings import slow_devices, twins
from gpuboard.findings.assessment import Assessment, Speed
from gpuboard.findings.outages import Schedule
from gpuboard.lab import Lab, MachineRecord, Placement

# The machine's other devices bear witness, so a device is missed sooner than a silent machine is.
_VANISHED_AFTER = 2 / 3  # Of the longest silence that its schedule allows.
_LEAST_MISSED_RUNS = 2
_MOST_WITNESSES = 16


@dataclass(frozen=True)
class Context:
    """Retired devices are left out. Replaced ones, and those of retired machines, are in `assessed` alone."""

    lab: Lab
    now: datetime
    assessed: Sequence[Assessment]
    present: Sequence[Assessment]
    vanished: Sequence[Assessment]
    by_machine: Mapping[str, Sequence[Assessment]]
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
    # A card that takes another's slot is expected as often, before it has a schedule of its own.
    of_slots = {(place.machine_id, place.slot): schedule for place, schedule in kept if place.slot}
    run_times = {one.device.key: one.run_times for one in assessed}
    assessed = [one for one in assessed if not one.device.retired]
    by_machine = defaultdict(list)
    for one in assessed:
        if lab.is_in_service(one.device):
            by_machine[one.device.machine_id].append(one)

    present: list[Assessment] = []
    vanished: list[Assessment] = []
    for machine_id, neighbours in by_machine.items():
        last_heard, witnesses = lab.machines[machine_id].last_run_at, None
        for one in neighbours:
            inherited = of_slots.get((machine_id, one.device.placements[-1].slot or ""))
            schedule = one.schedules.get(machine_id, inherited)
            is_gone = False
            if schedule and last_heard > _overdue(one, schedule):  # Seldom, and witnesses are costly.
                witnesses = witnesses or _witnesses(lab, machine_id, run_times)
                is_gone = _has_vanished(one, schedule, witnesses)
            (vanished if is_gone else present).append(one)
    by_card: dict[str, dict[Assessment, Speed]] = defaultdict(dict)
    for one in present:
        if one.speed:
            by_card[one.device.card.slug][one] = one.speed

    comparisons = {}
    for slug, speeds in by_card.items():
        known = earlier.comparisons.get(slug) if earlier else None
        if known and list(known.speeds) == list(speeds):
            comparisons[slug] = known
        else:
            comparisons[slug] = slow_devices.compare(speeds, twins.reference_log_rates(lab, slug))
    schedules = {place.machine_id: schedule for place, schedule in kept}
    return Context(lab, now, assessed, present, vanished, by_machine, schedules, comparisons)


def _kept_schedules(assessed: Iterable[Assessment]) -> list[tuple[Placement, Schedule]]:
    """The last to be kept last. A machine's schedule outlasts the card that showed it."""
    kept = [
        (placement, one.schedules[placement.machine_id])
        for one in assessed
        for placement in one.device.placements
        if placement.machine_id in one.schedules
    ]
    return sorted(kept, key=lambda pair: pair[0].last_run_at)


def _witnesses(lab: Lab, machine_id: str, run_times: Mapping[int, Floats]) -> list[Floats]:
    """When each of the last devices to report from the machine did so. They may have left it since."""
    witnesses = []
    for stay in heapq.nlargest(
        _MOST_WITNESSES, lab.stays_in(machine_id), attrgetter("placement.last_run_at")
    ):
        if (times := run_times.get(stay.device.key)) is not None:
            first, last = stay.placement.first_run_at.timestamp(), stay.placement.last_run_at.timestamp()
            witnesses.append(times[(first <= times) & (times <= last)])
    return witnesses


def _overdue(one: Assessment, schedule: Schedule) -> datetime:
    return one.device.last_run_at + schedule.max_silence * _VANISHED_AFTER


def _has_vanished(one: Assessment, schedule: Schedule, witnesses: Sequence[Floats]) -> bool:
    """Whether the machine has gone on reporting without this device for longer than its schedule allows."""
    if one.speed is None:
        return False
    overdue = _overdue(one, schedule).timestamp()
    next_round = (one.device.last_run_at + schedule.usual_gap / 2).timestamp()
    return any(
        len(times) >= _LEAST_MISSED_RUNS and times[-1] > overdue and times[-_LEAST_MISSED_RUNS] > next_round
        for times in witnesses
    )
