"""A machine's latest verification, and the lab's baseline for a model of card."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from gpuagent import report
from gpuagent.baselines import Model, pooled
from gpuboard import text
from gpuboard.lab import Lab
from gpuboard.store import Store, verifications
from gpuboard.store.filing import parse_stored

VERIFIED = {
    "pass": "passed its verification",
    "fail": "failed its verification",
    "untested": "could not be verified",
}


@dataclass(frozen=True)
class VerifiedSlot:
    run: UUID
    device: int
    name: str
    slot: str  # A PCI address, or else the device's id.
    verdict: report.VerificationVerdict
    faults: list[report.Fault]
    baseline: str | None
    hottest_c: float | None
    load_watts: float | None
    power_limit_watts: float | None
    loads: list[report.Load]
    health: report.Health | None


@dataclass(frozen=True)
class NodeVerification:
    id: UUID
    started_at: datetime
    verdict: report.VerificationVerdict
    partial: bool
    summary: str
    tolerance_percent: float
    faults: list[report.Fault]  # Those of no slot.
    slots: list[VerifiedSlot]


def latest_verification(store: Store, machine_id: str) -> NodeVerification | None:
    if not (stored := verifications.latest_slots(store, machine_id)):
        return None
    runs = [(each.device, parse_stored(each.body)) for each in stored]
    return node_verification(runs, min(each.started_at for each in stored))


def node_verification(runs: list[tuple[int, report.Run]], started_at: datetime) -> NodeVerification | None:
    """From the runs of one verification, each with its device's key."""
    slots, node = [], None
    for device, run in runs:
        if node := run.verification:
            slots.append(_slot(device, run, node))
    if node is None:
        return None
    return NodeVerification(
        id=node.id,
        started_at=started_at,
        verdict=node.node_verdict,
        partial=node.partial,
        summary=_summary(node, slots),
        tolerance_percent=node.tolerance_percent,
        faults=node.node_faults,
        slots=slots,
    )


def _slot(device: int, run: report.Run, verification: report.Verification) -> VerifiedSlot:
    return VerifiedSlot(
        run=run.id,
        device=device,
        name=run.device.name,
        slot=run.device.pci_address or run.device.id,
        verdict=verification.verdict,
        faults=verification.faults,
        baseline=verification.baseline,
        hottest_c=verification.hottest_c,
        load_watts=verification.load_watts,
        power_limit_watts=run.device.power_limit_watts,
        loads=verification.loads,
        health=run.health,
    )


def _summary(node: report.Verification, slots: list[VerifiedSlot]) -> str:
    passed = sum(slot.verdict == "pass" for slot in slots)
    sentences = [f"{passed} of {text.counted(len(slots), 'device')} passed."]
    if node.partial:
        sentences.append("The node's other cards were left idle.")
    if (absent := node.slots - len(slots)) > 0:
        sentences.append(f"The verdict also covers {absent} more, whose runs are not here.")
    if unjudged := sum(not slot.baseline for slot in slots):
        sentences.append("Speed was not judged" + ("." if unjudged == len(slots) else f" for {unjudged}."))
    return " ".join(sentences)


def lab_baseline(store: Store, lab: Lab, model: Model) -> report.Baseline:
    """Each card counts once, however often it is verified. It names no machine and no card."""
    alike = [device.key for device in lab.devices.values() if Model.of(device.facts) == model]
    cards = verifications.load_rates(store, alike)
    return report.Baseline(
        name=f"the server's median of {text.counted(len(cards), 'card')}", loads=pooled(cards)
    )
