"""A device's rate stepped up or down. Steps at one upgrade, or else in one machine, go together."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from gpuboard import text
from gpuboard.findings import causes
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.changepoints.events import Step
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import MOST_LINES, Evidence, EvidenceMark, percent, sample_note, trace
from gpuboard.findings.finding import Finding, FindingKind, device_fault
from gpuboard.findings.grouping import grouped
from gpuboard.store.episodes import FaultState

_MOST_CARDS = 6
# One device is named if it has lost this much more than the usual one of its card, as a log ratio.
_STANDS_OUT = 0.05


@dataclass(frozen=True)
class _DeviceStep:
    assessment: Assessment
    step: Step

    @property
    def direction(self) -> str:
        return "faster" if self.step.effect.log_ratio > 0 else "slower"

    @property
    def size(self) -> float:
        return self.step.effect.log_ratio

    @property
    def cause_kind(self) -> str:
        """The cause without its readings, which differ from device to device."""
        return re.split(r"[,\d]", self.step.cause or "")[0]


def detect(kind: FindingKind, context: Context) -> Iterator[Finding]:
    repaired = {one for comparison in context.comparisons.values() for one in comparison.repaired}
    steps = [
        _DeviceStep(one, step)
        for one in context.present
        if one.speed
        for step in one.speed.steps
        if step.effect.log_ratio < 0 or one not in repaired
    ]
    for upgrade, group in causes.by_upgrade(steps, lambda each: each.step.upgrades).items():
        # A card that was also capped or overheating has a fault of its own.
        for cause, alike in grouped(group, lambda each: each.cause_kind).items():
            finding = _finding(kind, context, f"{upgrade} {cause}".strip(), alike)
            cards = {_fault([each]).subject: each.assessment.device.card.slug for each in alike}
            yield replace(finding, upgrade=upgrade, rolled_out_to=cards)

    unexplained = (each for each in steps if not each.step.upgrades)
    by_machine = grouped(unexplained, lambda each: f"{each.direction} in {each.assessment.device.machine_id}")
    for key, group in by_machine.items():
        yield _finding(kind, context, key, group)


def _finding(kind: FindingKind, context: Context, key: str, group: Sequence[_DeviceStep]) -> Finding:
    members = list(dict.fromkeys(each.assessment for each in group))
    steps = [each.step for each in group]
    by_card = grouped(group, lambda each: each.assessment.device.card.slug)
    effects = {slug: _effects(context, own) for slug, own in by_card.items()}
    worst = {slug: min(own.values()) for slug, own in effects.items()}
    phrases = {slug: ", and ".join(effects[slug]) for slug in sorted(worst, key=worst.__getitem__)}
    opening = f"{context.subject(members)} {text.plural(len(members), 'has', 'have')}"
    if len(by_card) == 1:
        statement = f"{opening} been {', '.join(phrases.values())} {_when(steps)}"
    else:
        each_card = [f"{_devices(by_card[slug])} {phrase}" for slug, phrase in phrases.items()]
        if rest := each_card[_MOST_CARDS:]:
            each_card[_MOST_CARDS:] = [f"and {text.counted(len(rest), 'other card')}"]
        statement = f"{opening} changed speed {_when(steps)}: {'; '.join(each_card)}"
    cause, count = Counter(step.cause for step in steps).most_common(1)[0]
    by_device = grouped(group, lambda each: f"{each.direction} {each.assessment.device.key}")
    largest = min(steps, key=lambda step: step.effect.log_ratio)
    return Finding(
        kind=kind,
        key=key,
        statement=statement,
        since=min(step.after.at for step in steps),
        machines=context.machines(members),
        devices=[one.device for one in members],
        faults=tuple(map(_fault, by_device.values())),
        evidence=partial(_evidence, context, group),
        run=largest.after.id,
        effect=math.expm1(min(worst.values())),
        effects={slug: math.expm1(log_ratio) for slug, log_ratio in worst.items()},
        cause=cause if 2 * count > len(steps) else None,
        example=largest.effect.example,
    )


def _fault(steps: Sequence[_DeviceStep]) -> FaultState:
    """Of one device's steps in one direction. A further step is news, however small."""
    return device_fault(
        steps[0].assessment,
        steps[0].direction,
        began=min(each.step.before.at for each in steps),
        size=max(-sum(each.size for each in steps), 0),
        parts=(f"step {count}" for count in range(1, len(steps))),
    )


def _devices(steps: Sequence[_DeviceStep]) -> str:
    return f"{len({each.assessment for each in steps}):,} × {steps[0].assessment.device.card.name}"


def _effects(context: Context, steps: Sequence[_DeviceStep]) -> dict[str, float]:
    """The slowdown and the gain of one card, in words and as a log ratio."""
    by_direction = grouped(sorted(steps, key=lambda each: each.size > 0), lambda each: each.direction)
    return dict(_typical_effect(context, alike) for alike in by_direction.values())


def _when(steps: Sequence[Step]) -> str:
    times = [step.after.at for step in steps]
    first, last = text.day(min(times)), text.day(max(times))
    if upgrades := causes.describe_upgrades([step.upgrades for step in steps]):
        return f"since {upgrades}, " + (f"on {first}" if first == last else f"between {first} and {last}")
    return f"since {first}, with no change of version"


def _typical_effect(context: Context, group: Sequence[_DeviceStep]) -> tuple[str, float]:
    """The median over devices, on the cases that most steps name. One device's steps add up."""
    names, count = Counter(each.step.effect.names for each in group).most_common(1)[0]
    totals: dict[Assessment, float] = defaultdict(float)
    for each in group:
        if each.step.effect.names == names:
            totals[each.assessment] += each.step.effect.log_ratio
    log_ratio = statistics.median(totals.values())
    where = text.on(names)
    if where and count < len(group):
        where = f" (most often{where})"
    slowest = min(group, key=lambda each: each.size)
    if slowest.size < min(log_ratio, 0) - _STANDS_OUT:
        where += f" ({text.speed(slowest.size)} in {context.label(slowest.assessment)})"
    return text.speed(log_ratio) + where, log_ratio


def _evidence(context: Context, group: Sequence[_DeviceStep]) -> Evidence:
    earliest = {each.assessment: each.step for each in reversed(group)}
    shown = sorted(earliest, key=lambda one: earliest[one].effect.log_ratio)[:MOST_LINES]
    traces = []
    for one in shown:
        shares = map(percent, earliest[one].curve.tolist())
        traces.append(trace(context, one, dict(zip(earliest[one].times, shares, strict=True))))

    steps = [each.step for each in group if each.assessment in shown]
    first_of_cause: dict[str, datetime] = {}
    for step in sorted(steps, key=lambda step: step.after.at):
        label = step.upgrades[0].outcome if step.upgrades else text.day(step.after.at)
        first_of_cause.setdefault(label, step.after.at)
    marks = [EvidenceMark(at, label) for label, at in first_of_cause.items()]
    note = sample_note(shown, earliest)
    return Evidence("Rate in each run", "% of the rate before", traces, marks, note=note)
