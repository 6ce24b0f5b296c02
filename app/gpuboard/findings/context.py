"""The lab as the detectors see it: its assessed devices, which of them are gone, and their twins."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from gpuboard import text
from gpuboard.findings import slow_devices, twins
from gpuboard.findings.assessment import Assessment
from gpuboard.lab import Lab, MachineRecord
from gpuboard.views.fleet import installed


@dataclass(frozen=True)
class Survey:
    """Retired machines are in `assessed` alone."""

    lab: Lab
    now: datetime
    assessed: Sequence[Assessment]
    present: Sequence[Assessment]
    vanished: Sequence[Assessment]
    by_machine: Mapping[str, Sequence[Assessment]]
    comparisons: Mapping[str, slow_devices.Comparison]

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


def survey(lab: Lab, assessed: Sequence[Assessment], now: datetime, earlier: Survey | None = None) -> Survey:
    """Cards whose devices are as they were in `earlier` are not compared again."""
    by_machine, by_card = defaultdict(list), defaultdict(list)
    for one in assessed:
        if not lab.machines[one.device.machine_id].retired:
            by_machine[one.device.machine_id].append(one)

    present: list[Assessment] = []
    vanished: list[Assessment] = []
    for machine_id, housemates in by_machine.items():
        in_place = installed(lab, machine_id)
        for one in housemates:
            if one.device in in_place:
                (vanished if len(housemates) > 1 and _has_vanished(one, housemates) else present).append(one)
    for one in present:
        if one.speed:
            by_card[one.device.card.slug].append(one)

    comparisons = {}
    for slug, members in by_card.items():
        known = earlier.comparisons.get(slug) if earlier else None
        fresh = known is not None and known.members == members
        comparisons[slug] = (
            known if known and fresh else slow_devices.compare(members, twins.reference_log_rates(lab, slug))
        )
    return Survey(lab, now, assessed, present, vanished, by_machine, comparisons)


def _has_vanished(one: Assessment, housemates: Sequence[Assessment]) -> bool:
    """Whether the machine has gone on reporting without this device for longer than its schedule allows."""
    if one.schedule is None or one.speed is None:
        return False
    last = one.device.last_run_at
    overdue = last + one.schedule.patience * 2 / 3
    return any(
        other.latest
        and other.latest.at > overdue
        and (other.activity[:, 0] > (last + one.schedule.usual_gap / 2).timestamp()).sum() >= 2
        for other in housemates
    )
