"""A device's rate stepped up or down. Steps at one upgrade, or else in one machine, go together."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from gpuboard import text
from gpuboard.findings import causes
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.changepoints.events import Step
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import MOST_LINES, Evidence, EvidenceMark, percent, sample_note, trace
from gpuboard.findings.finding import Finding, FindingKind
from gpuboard.store.findings import Episode


@dataclass(frozen=True)
class _DeviceStep:
    assessment: Assessment
    step: Step

    @property
    def direction(self) -> str:
        return "faster" if self.step.effect.log_ratio > 0 else "slower"

    @property
    def episode(self) -> Episode:
        first_to_arrive, second = sorted((self.step.before, self.step.after))
        return Episode(f"{self.direction} {self.assessment.subject}", first_to_arrive.seq, second)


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
        # Whoever has accepted an upgrade's cost on a card need not hear of it again as it is rolled out.
        runs = {each.assessment.device.card.slug: each.step.after for each in group}
        episodes = [Episode(f"{upgrade} {card}", opened=0, through=run) for card, run in runs.items()]
        yield _finding(kind, context, upgrade, group, episodes)

    unexplained = defaultdict(list)
    for each in steps:
        if not each.step.upgrades:
            unexplained[f"{each.direction} in {each.assessment.device.machine_id}"].append(each)
    for key, group in unexplained.items():
        yield _finding(kind, context, key, group, [each.episode for each in group])


def _finding(
    kind: FindingKind, context: Context, key: str, group: Sequence[_DeviceStep], episodes: Sequence[Episode]
) -> Finding:
    members = list(dict.fromkeys(each.assessment for each in group))
    steps = [each.step for each in group]
    effects = {}
    for direction in ("slower", "faster"):
        if alike := [each for each in group if each.direction == direction]:
            phrase, log_ratio = _typical_effect(alike)
            effects[phrase] = log_ratio
    has = text.plural(len(members), "has", "have")
    cause, count = Counter(step.cause for step in steps).most_common(1)[0]
    return Finding(
        kind=kind,
        key=key,
        statement=f"{context.subject(members)} {has} been {', and '.join(effects)} {_when(steps)}",
        since=min(step.after.at for step in steps),
        machines=context.machines(members),
        devices=[one.device for one in members],
        episodes=episodes,
        evidence=partial(_evidence, context, group),
        run=steps[0].after.id,
        effect=math.expm1(min(effects.values())),
        cause=cause if 2 * count > len(steps) else None,
        example=min(steps, key=lambda step: step.effect.log_ratio).effect.example,
    )


def _when(steps: Sequence[Step]) -> str:
    times = [step.after.at for step in steps]
    first, last = text.day(min(times)), text.day(max(times))
    if upgrades := causes.describe_upgrades([step.upgrades for step in steps]):
        return f"since {upgrades}, " + (f"on {first}" if first == last else f"between {first} and {last}")
    return f"since {first}, with no change of version"


def _typical_effect(group: Sequence[_DeviceStep]) -> tuple[str, float]:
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
