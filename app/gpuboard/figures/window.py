"""The latest results of one series on one device, and the figure that they give.

The records sort by time and then by value, so the order of arrival never matters.
"""

import statistics
from collections.abc import Mapping
from datetime import datetime, timedelta

import msgspec

from gpuboard.figures.figure import Figure, Gap, Series
from gpuboard.figures.verdicts import COUNTED, HOST_FLAGS, Verdict

WINDOW = 5
# For this long, what a device showed is worth more than later results that its host slowed.
_SPOILED_FOR = timedelta(days=30)
# A sustained rate is seldom measured. It stands until the burst rate has moved by this factor.
_OTHER_LEVEL = 1.1
_RECENT = timedelta(days=8)  # A nightly full run stays current among hourly quick ones.


class _Dated(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False):
    at: datetime


class Attempt(_Dated, frozen=True):
    verdict: Verdict
    reason: str


class BurstReading(_Dated, frozen=True):
    """0 stands for what was not read, here and in a sustained reading."""

    rate: float
    end_to_end_rate: float
    watts: float
    unit: str
    doubts: tuple[str, ...]


class SustainedReading(_Dated, frozen=True):
    rate: float
    watts: float
    burst_rate: float


class Window(msgspec.Struct, array_like=True):
    """All that must be kept of a series to give its figure after any further result."""

    latest: Attempt
    bursts: list[BurstReading] = []
    sustained: list[SustainedReading] = []
    spoiled: list[BurstReading] = []  # The host slowed these, so they are not among the bursts.
    failures: list[datetime] = []  # Crashes and wrong answers.

    def add(self, burst: BurstReading) -> None:
        (self.bursts if HOST_FLAGS.isdisjoint(burst.doubts) else self.spoiled).append(burst)

    def merge(self, other: "Window") -> None:
        self.latest = max(self.latest, other.latest)
        self.bursts = sorted(self.bursts + other.bursts)[-WINDOW:]
        self.sustained = sorted(self.sustained + other.sustained)[-WINDOW:]
        self.spoiled = sorted(self.spoiled + other.spoiled)[-WINDOW:]
        self.failures = sorted(self.failures + other.failures)[-WINDOW:]

    @property
    def gap(self) -> Gap | None:
        if self.latest.verdict in COUNTED:
            return None
        last_good_at = max((burst.at for burst in self.bursts + self.spoiled), default=None)
        return Gap(self.latest.verdict, self.latest.reason or None, self.latest.at, last_good_at)

    @property
    def figure(self) -> Figure | None:
        if not (bursts := self._counted()):
            return None
        unit = bursts[-1].unit
        bursts = [burst for burst in bursts if burst.unit == unit]
        rates = [burst.rate for burst in bursts]
        rate = statistics.median(rates)
        sustained = [
            reading
            for reading in self.sustained
            if reading.at >= bursts[0].at or 1 / _OTHER_LEVEL < reading.burst_rate / rate < _OTHER_LEVEL
        ]
        return Figure(
            rate=rate,
            unit=unit,
            low=min(rates),
            high=max(rates),
            count=len(rates),
            end_to_end_rate=_median([burst.end_to_end_rate for burst in bursts]),
            watts=_median([burst.watts for burst in bursts]),
            sustained_rate=_median([reading.rate for reading in sustained]),
            sustained_watts=_median([reading.watts for reading in sustained]),
            flags=tuple(sorted({flag for burst in bursts for flag in burst.doubts})),
            first_at=bursts[0].at,
            last_at=bursts[-1].at,
        )

    def _counted(self) -> list[BurstReading]:
        """Flagged results are left out while they are the exception."""
        bursts = self.bursts
        if not bursts or _all_after([burst.at for burst in self.spoiled], bursts[-1].at + _SPOILED_FOR):
            bursts = self.spoiled
        if not bursts or _all_after(self.failures, max(bursts + self.spoiled).at):
            return []
        clean = [burst for burst in bursts if not burst.doubts]
        return clean if 2 * len(clean) >= len(bursts) else bursts


def still_measured(figures: Mapping[Series, Figure]) -> dict[Series, Figure]:
    """Of one device's figures, those with no result older than its routine's, as a sweep's may be."""
    full = [
        (f.first_at, f.last_at) for f in figures.values() if f.count == WINDOW and f.first_at and f.last_at
    ]
    cutoff = max((min(first, last - _RECENT) for first, last in full), default=None)
    return {series: f for series, f in figures.items() if not (cutoff and f.first_at and f.first_at < cutoff)}


def _all_after(times: list[datetime], moment: datetime) -> bool:
    """Whether a whole window's worth came later."""
    return len(times) == WINDOW and times[0] > moment


def _median(readings: list[float]) -> float | None:
    return statistics.median(filter(None, readings)) if any(readings) else None
