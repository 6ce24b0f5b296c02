"""The lab as the detectors see it: its assessed devices, which of them are gone, and their twins."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from gpuboard import text
from gpuboard.findings import slow_devices, twins
from gpuboard.findings.assessment import Assessment, Speed
from gpuboard.lab import Lab, MachineRecord
from gpuboard.placements import installed

# The machine's other devices bear witness, so a device is missed sooner than a silent machine is.
_VANISHED_AFTER = 2 / 3  # Of the longest silence that its schedule allows.
_LEAST_MISSED_RUNS = 2


@dataclass(frozen=True)
class Context:
    """Retired machines are in `assessed` alone."""

    lab: Lab
    now: datetime
    assessed: Sequence[Assessment]
    present: Sequence[Assessment]
    vanished: Sequence[Assessment]
    by_machine: Mapping[str, Sequence[Assessment]]
    comparisons: Mapping[str, slow_devices.TwinComparison]

    def machines(self, members: Iterable[Assessment]) -> list[MachineRecord]:
        found = {self.lab.machines[one.device.machine_id] for one in members}
        return sorted(found, key=lambda machine: (machine.name, machine.id))

    def label(self, one: Assessment) -> str:
        """The machine's name, and the device's slot if the machine has more of that card."""
        device = one.device
        name = self.lab.machines[device.machine_id].name
        alike = sum(other.card.slug == device.card.slug for other in self.lab.devices_of(device.machine_id))
        return f"{name} ({device.facts.pci_address or device.id})" if alike > 1 else name

    def subject(self, members: Sequence[Assessment]) -> str:
        """The start of a sentence: "The H100 in lab-07", or "12 devices in lab-01, lab-02 and 10 more"."""
        if len(members) == 1:
            return f"The {members[0].device.card.name} in {self.label(members[0])}"
        cards = {one.device.card.name for one in members}
        noun = f"{cards.pop()} devices" if len(cards) == 1 else "devices"
        return f"{len(members):,} {noun} in {text.listed(machine.name for machine in self.machines(members))}"


def build_context(
    lab: Lab, assessed: Sequence[Assessment], now: datetime, earlier: Context | None = None
) -> Context:
    """Cards whose devices are as they were in `earlier` are not compared again."""
    by_machine = defaultdict(list)
    for one in assessed:
        if not lab.machines[one.device.machine_id].retired:
            by_machine[one.device.machine_id].append(one)

    present: list[Assessment] = []
    vanished: list[Assessment] = []
    for machine_id, neighbours in by_machine.items():
        in_place = installed(lab, machine_id)
        for one in neighbours:
            if one.device in in_place:
                is_gone = len(neighbours) > 1 and _has_vanished(one, neighbours)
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
    return Context(lab, now, assessed, present, vanished, by_machine, comparisons)


def _has_vanished(one: Assessment, neighbours: Sequence[Assessment]) -> bool:
    """Whether the machine has gone on reporting without this device for longer than its schedule allows."""
    if one.schedule is None or one.speed is None:
        return False
    last = one.device.last_run_at
    overdue = last + one.schedule.max_silence * _VANISHED_AFTER
    next_round = (last + one.schedule.usual_gap / 2).timestamp()
    return any(
        other.latest
        and other.latest.at > overdue
        and (other.run_times > next_round).sum() >= _LEAST_MISSED_RUNS
        for other in neighbours
    )
