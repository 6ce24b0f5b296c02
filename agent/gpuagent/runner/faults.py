"""Everything that keeps a slot from passing, each with what to do about it."""

from collections.abc import Iterator, Sequence

from gpuagent.baselines import TRANSFERS
from gpuagent.health import symptoms
from gpuagent.report import MAX_REASON_LENGTH, Baseline, Device, Fault, Load, LoadPoint, Result, Run
from gpuagent.runner.integrity_suite import load_name
from gpuagent.system.terminal import one_line
from gpuagent.units import format_rate

WRONG_ANSWER, UNTESTED = "wrong_answer", "untested"
# A healthy card shows a hardware slowdown for a moment when it changes its clocks.
FEWEST_SLOWED_READINGS = 3
# A transfer's rate depends on which of the host's sockets its memory happens to be on.
TRANSFER_TOLERANCE_PERCENT = 50
# A power limit is no fault: a healthy card reaches it under this load.
SLOWDOWNS = {
    "thermal": ("for heat", "Check its fans, its heat sink and the air that reaches it."),
    "power_brake": ("at the power supply's signal", "Check the power supplies and the card's power cables."),
    "hardware": (
        "through its hardware protection",
        "Check its cooling, its power cables and the power supplies.",
    ),
}
_ADVICE = {
    "wrong": "Take the card out of service. Undo any overclock; if it is wrong again, replace it.",
    "failed": "`gpuagent doctor` or the kernel's log may say why. Reset the card, and verify again.",
    "skipped": "Verify again when that is resolved.",
}


def fault(kind: str, reason: str, advice: str) -> Fault:
    sentence = one_line(reason, MAX_REASON_LENGTH - 1).removesuffix(".") + "."
    return Fault(kind=kind, reason=sentence, advice=one_line(advice, MAX_REASON_LENGTH))


def own_faults(run: Run, loads: Sequence[Load], *, share: bool) -> list[Fault]:
    """Those that need no baseline."""
    points = [point for load in loads for point in load.curve]
    return [
        *_result_faults(run, share),
        *_health_faults(run),
        *_slowdowns(points),
        *_link_faults(run.device, points),
    ]


def _result_faults(run: Run, share: bool) -> Iterator[Fault]:
    if run.device.unreachable:
        yield fault(UNTESTED, "No backend reaches the card", run.device.unreachable)
    # One cause often stops all the loads, and is told once.
    first_by_reason: dict[str | None, Result] = {}
    for result in run.results:
        first_by_reason.setdefault(result.reason, result)
    for result in first_by_reason.values():
        load = f"The {load_name(result.key)} load"
        if result.status == "wrong":
            yield fault(WRONG_ANSWER, f"{load} gave a wrong answer. {result.reason}", _ADVICE["wrong"])
        elif result.status != "ok":
            ending = "failed" if result.status == "failed" else "did not run"
            yield fault(UNTESTED, f"{load} {ending}: {result.reason}", _ADVICE[result.status])
    if run.device.kind == "gpu" and not share and any("contended" in each.flags for each in run.results):
        yield fault(
            UNTESTED, "Another job arrived, and the test gave way", "Drain the node, and verify again."
        )


def _health_faults(run: Run) -> Iterator[Fault]:
    for symptom in symptoms(run.health, run.device) if run.health else ():
        yield fault("health", f"The card reports {symptom.reading}", symptom.advice)


def _slowdowns(points: Sequence[LoadPoint]) -> Iterator[Fault]:
    """Only the first, since the general reason comes with each of the particular ones."""
    for reason, (cause, advice) in SLOWDOWNS.items():
        slowed = [point for point in points if reason in point.throttle]
        if len(slowed) >= FEWEST_SLOWED_READINGS:
            hottest = max(point.temperature_c or 0 for point in slowed)
            heat = f", at up to {hottest:.0f} °C" if hottest else ""
            readings = f"in {len(slowed)} of {len(points)} readings"
            yield fault("slowdown", f"The card slowed itself {cause} {readings}{heat}", advice)
            return


def _link_faults(device: Device, points: Sequence[LoadPoint]) -> Iterator[Fault]:
    # An idle link saves power by slowing down, so only the best reading shows what it can do.
    width = max((point.pcie_width or 0 for point in points), default=0)
    if 0 < width < (device.pcie_max_width or 0):
        yield fault(
            "link",
            f"The PCIe link has {width} of the card's {device.pcie_max_width} lanes",
            "Reseat the card, and check its riser and that its slot is wired for all its lanes.",
        )


def speed_faults(device: Device, loads: Sequence[Load], baseline: str, tolerance: float) -> Iterator[Fault]:
    """`tolerance` is in percent."""
    for load in loads:
        if not load.rate or not load.baseline_rate:
            continue
        shortfall = 100 * (1 - load.rate / load.baseline_rate)
        allowed = max(tolerance, TRANSFER_TOLERANCE_PERCENT) if load.name == TRANSFERS else tolerance
        if shortfall > allowed:
            ours, theirs = format_rate(load.rate, load.unit), format_rate(load.baseline_rate, load.unit)
            reason = f"The {load.name} load ran at {ours}, {shortfall:.1f}% below the {theirs} of {baseline}"
            yield fault("slow", f"{reason}; {allowed:g}% is allowed", _why_slow(device, load))


def _why_slow(device: Device, load: Load) -> str:
    limit, default = device.power_limit_watts, device.default_power_limit_watts
    if load.name == TRANSFERS:
        return "Reseat the card, and check the PCIe generation that the firmware gives its slot."
    if limit and default and limit < default:
        return f"Its power limit is {limit:.0f} W. Restore it with `nvidia-smi --power-limit={default:.0f}`."
    if device.kind == "cpu":
        return "Check its cooling, its power settings and that all its memory channels are in use."
    return "Check its cooling, clock settings and driver. If it is slow in another slot too, replace it."


def not_compared(loads: Sequence[Load], baseline: Baseline) -> list[Fault]:
    """A baseline that was asked for by name is a promise that speed is judged."""
    load = next((load for load in reversed(loads) if not load.baseline_rate), None)
    if load is None:
        return []
    if not load.rate:
        reason = f"Other work, or running on battery, disturbed the {load.name} load"
        return [fault(UNTESTED, f"{reason}, so its speed was not judged", "Verify again on an idle machine.")]
    setups = " or ".join(each.setup for each in baseline.loads if each.name == load.name) or "none"
    reason = f"The {load.name} load ran as {load.setup}, and {baseline.name} has {setups}"
    return [
        fault(UNTESTED, reason, "`gpuagent doctor` shows a missing library. Otherwise make a new baseline.")
    ]


def missing_cards(found: int, expected: int) -> Iterator[Fault]:
    if found < expected:
        yield fault(
            "missing",
            f"Working GPUs: {found} of the {expected} expected",
            "`gpuagent doctor` may say why. If `lspci` lacks a card too, reseat it and check its power.",
        )
