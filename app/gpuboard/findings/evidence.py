"""The chart behind a finding, and the parts that several kinds build it from."""

import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from datetime import datetime

from gpuboard.figures import Origin
from gpuboard.findings.assessment import Assessment
from gpuboard.findings.context import Context

MOST_LINES = 6
CASES = "cases"  # The unit of evidence that counts, where other evidence is a share.


@dataclass(frozen=True)
class EvidenceTrace:
    """One device's values over time."""

    name: str
    card: str
    times: Sequence[datetime]
    values: Sequence[float]


@dataclass(frozen=True)
class EvidencePoint:
    """One device's value now."""

    name: str
    card: str
    value: float
    origin: Origin = "measured"
    at_fault: bool = False


@dataclass(frozen=True)
class EvidenceMark:
    at: datetime
    label: str


@dataclass(frozen=True)
class Evidence:
    """A chart of either traces, with the moments that matter marked, or points."""

    title: str
    unit: str
    traces: Sequence[EvidenceTrace] = ()
    marks: Sequence[EvidenceMark] = ()
    points: Sequence[EvidencePoint] = ()
    note: str = ""


def cases_measured(
    context: Context, members: Sequence[Assessment], mark: EvidenceMark, *, absent: bool
) -> Evidence:
    """For devices that are `absent`, a second mark shows how long ago the first is."""
    traces = [trace(context, one, one.cases_by_time) for one in members[:MOST_LINES]]
    marks = [mark, EvidenceMark(context.now, "now")] if absent else [mark]
    return Evidence("Cases measured in each run", CASES, traces, marks, note=sample_note(traces, members))


def trace(context: Context, one: Assessment, values: Mapping[datetime, float]) -> EvidenceTrace:
    card = one.device.card
    return EvidenceTrace(f"{context.label(one)}: {card.name}", card.slug, list(values), list(values.values()))


def sample_note(shown: Sized, everyone: Sized) -> str:
    return f"{len(shown)} of {len(everyone):,} devices." if len(shown) < len(everyone) else ""


def percent(log_ratio: float) -> float:
    return round(100 * math.exp(log_ratio), 2)
