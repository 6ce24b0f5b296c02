"""Which devices are gone from a machine that still reports."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from operator import attrgetter

from gpuboard.figures.columns import Floats
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.schedules import Schedule
from gpuboard.lab import Lab, Placement

# The machine's other devices bear witness, so a device is missed sooner than a silent machine is.
_VANISHED_AFTER = 2 / 3  # Of the longest silence that its schedule allows.
_LEAST_MISSED_RUNS = 2
_MOST_WITNESSES = 16


def vanished_among(
    lab: Lab,
    assessed: Sequence[Assessment],
    in_service: Mapping[str, Sequence[Assessment]],
    kept: Sequence[tuple[Placement, Schedule]],
) -> Iterator[Assessment]:
    """`in_service` is by machine, and `kept` ends with the latest schedules."""
    # A card that takes another's slot is expected as often, before it has a schedule of its own.
    of_slots = {(place.machine_id, place.slot): schedule for place, schedule in kept if place.slot}
    run_times = {one.device.key: one.run_times for one in assessed}
    for machine_id, neighbours in in_service.items():
        last_heard, witnesses = lab.machines[machine_id].last_run_at, None
        for one in neighbours:
            inherited = of_slots.get((machine_id, one.device.placements[-1].slot or ""))
            schedule = one.schedules.get(machine_id, inherited)
            if schedule and last_heard > _overdue(one, schedule):  # Seldom, and witnesses are costly.
                witnesses = witnesses or _witnesses(lab, machine_id, run_times)
                if _has_vanished(one, schedule, witnesses):
                    yield one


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
