"""A device is slower than its twins, or than the reference run, and no step in its history explains it."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from gpuboard import text
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.context import Context
from gpuboard.findings.evidence import Evidence, EvidencePoint, percent
from gpuboard.findings.finding import Finding, FindingKind, device_fault
from gpuboard.findings.slow_devices import TwinComparison

_MOST_TWINS_SHOWN = 7


def detect(kind: FindingKind, context: Context) -> Iterator[Finding]:
    for comparison in context.comparisons.values():
        for one, slowdown in comparison.slowdowns.items():
            speed, effect = comparison.speeds[one], slowdown.effect
            others = {0: "the reference run", 1: "its twin"}.get(slowdown.twins)
            last_faster = speed.faster_until.get(effect.example)
            yield Finding(
                kind=kind,
                key=one.key,
                statement=f"{context.subject([one])} is {text.speed(effect.log_ratio)} than "
                f"{others or f'its {slowdown.twins:,} twins'}{text.on(effect.names)}",
                since=one.run_after(last_faster) if last_faster else speed.since,
                machines=context.machines([one]),
                devices=[one.device],
                faults=(device_fault(one, began=last_faster, size=-effect.log_ratio),),
                evidence=partial(_evidence, context, comparison, one),
                run=speed.latest.id,
                effect=math.expm1(effect.log_ratio),
                cause=slowdown.cause,
                example=effect.example,
            )


def _evidence(context: Context, comparison: TwinComparison, slow: Assessment) -> Evidence:
    slowdown, card = comparison.slowdowns[slow], slow.device.card.slug
    gaps = dict(zip(comparison.speeds, slowdown.gaps.tolist(), strict=True))

    def point(one: Assessment) -> EvidencePoint:
        return EvidencePoint(context.label(one), card, percent(gaps[one]), at_fault=one is slow)

    cases = text.listed(slowdown.effect.names) or "every workload"
    note = f"A geometric mean over the largest sizes of {cases}."
    if not slowdown.twins:
        points = [EvidencePoint("Reference run", card, 100, "reference"), point(slow)]
        return Evidence("Rate against the reference", "% of the reference run", points=points, note=note)

    twins = [one for one, gap in gaps.items() if one is not slow and not math.isnan(gap)]
    twins.sort(key=lambda one: -gaps[one])
    even_ranks = np.linspace(0, len(twins) - 1, min(len(twins), _MOST_TWINS_SHOWN))
    shown = [twins[round(rank)] for rank in even_ranks]
    if len(shown) < len(twins):
        note += f" {len(shown)} of {len(twins):,} twins, from the fastest to the slowest."
    points = sorted(map(point, (slow, *shown)), key=lambda point: -point.value)
    return Evidence("Rate against its twins", "% of the twins' median", points=points, note=note)
