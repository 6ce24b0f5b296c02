"""The chart behind each kind of finding."""

import math
from collections.abc import Mapping, Sequence, Sized
from datetime import datetime

import numpy as np

from gpuboard import text
from gpuboard.findings.assessment import Assessment, WrongAnswers
from gpuboard.findings.changepoints.events import Step
from gpuboard.findings.context import Survey
from gpuboard.findings.finding import CASES, Evidence, Mark, Point, Trace
from gpuboard.findings.slow_devices import Comparison

MOST_LINES = 6
MOST_TWINS = 7


def wrong_cases(survey: Survey, one: Assessment, wrong: WrongAnswers) -> Evidence:
    counts = dict.fromkeys(one.cases_by_time, 0) | dict(wrong.cases_by_time)
    return Evidence("Wrong answers in each run", CASES, [_trace(survey, one, dict(sorted(counts.items())))])


def cases_measured(survey: Survey, members: Sequence[Assessment], mark: Mark, *, absent: bool) -> Evidence:
    """For devices that are `absent`, a second mark shows how long ago the first is."""
    traces = [_trace(survey, one, one.cases_by_time) for one in members[:MOST_LINES]]
    marks = [mark, Mark(survey.now, "now")] if absent else [mark]
    return Evidence("Cases measured in each run", CASES, traces, marks, note=_sampled(traces, members))


def around_steps(survey: Survey, group: Sequence[tuple[Assessment, Step]]) -> Evidence:
    earliest = dict(reversed(group))
    shown = dict(sorted(earliest.items(), key=lambda pair: pair[1].effect.log_ratio)[:MOST_LINES])
    traces = [
        _trace(survey, one, dict(zip(step.times, map(_percent, step.curve.tolist()), strict=True)))
        for one, step in shown.items()
    ]
    first_of_cause: dict[str, datetime] = {}
    for step in sorted((step for one, step in group if one in shown), key=lambda step: step.after.at):
        label = " ".join(step.upgrades[0].outcome) if step.upgrades else text.day(step.after.at)
        first_of_cause.setdefault(label, step.after.at)
    marks = [Mark(at, label) for label, at in first_of_cause.items()]
    return Evidence(
        "Rate in each run", "% of the rate before", traces, marks, note=_sampled(traces, earliest)
    )


def among_twins(survey: Survey, comparison: Comparison, place: int) -> Evidence:
    lag, card = comparison.lags[place], comparison.members[place].device.card.slug

    def point(member: int) -> Point:
        label = survey.label(comparison.members[member])
        return Point(label, card, _percent(lag.gaps[member]), at_fault=member == place)

    cases = f"A geometric mean over the largest sizes of {text.listed(lag.effect.names) or 'every workload'}."
    if not lag.twins:
        points = [Point("Reference run", card, 100, "reference"), point(place)]
        return Evidence("Rate against the reference", "% of the reference run", points=points, note=cases)
    twins = [other for other in np.argsort(-lag.gaps).tolist() if other != place and lag.gaps[other] < np.inf]
    ranks = np.linspace(0, len(twins) - 1, min(len(twins), MOST_TWINS)).round().astype(int).tolist()
    points = sorted(
        (point(member) for member in (place, *(twins[rank] for rank in ranks))), key=lambda p: -p.value
    )
    sampled = f" {len(ranks)} of {len(twins):,} twins, from the fastest to the slowest."
    note = cases + sampled if len(ranks) < len(twins) else cases
    return Evidence("Rate against its twins", "% of the twins' median", points=points, note=note)


def _trace(survey: Survey, one: Assessment, values: Mapping[datetime, float]) -> Trace:
    card = one.device.card
    return Trace(f"{survey.label(one)}: {card.name}", card.slug, list(values), list(values.values()))


def _sampled(shown: Sized, everyone: Sized) -> str:
    return f"{len(shown)} of {len(everyone):,} devices." if len(shown) < len(everyone) else ""


def _percent(log_ratio: float) -> float:
    return round(100 * math.exp(log_ratio), 2)
