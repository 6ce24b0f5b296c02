"""The latest results of one series on one device, and the figure that they give.

The records sort by time and then by value, so the order of arrival never matters.
"""

import statistics
from datetime import datetime

import msgspec

from gpuboard.figures.figure import Figure, Gap
from gpuboard.figures.verdicts import COUNTED, Verdict

WINDOW = 5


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


class Window(msgspec.Struct, array_like=True):
    """All that must be kept of a series to give its figure after any further result."""

    latest: Attempt
    bursts: list[BurstReading] = []
    sustained: list[SustainedReading] = []

    def merge(self, other: "Window") -> None:
        self.latest = max(self.latest, other.latest)
        bursts = self.bursts + other.bursts
        clean = [burst for burst in bursts if not burst.doubts]
        self.bursts = sorted(clean or bursts)[-WINDOW:]
        self.sustained = sorted(self.sustained + other.sustained)[-WINDOW:]

    @property
    def gap(self) -> Gap | None:
        if self.latest.verdict in COUNTED:
            return None
        return Gap(self.latest.verdict, self.latest.reason or None, self.latest.at)

    @property
    def figure(self) -> Figure | None:
        if not self.bursts:
            return None
        unit = self.bursts[-1].unit
        bursts = [burst for burst in self.bursts if burst.unit == unit]
        rates = [burst.rate for burst in bursts]
        return Figure(
            rate=statistics.median(rates),
            unit=unit,
            low=min(rates),
            high=max(rates),
            count=len(rates),
            end_to_end_rate=_median([burst.end_to_end_rate for burst in bursts]),
            watts=_median([burst.watts for burst in bursts]),
            sustained_rate=_median([reading.rate for reading in self.sustained]),
            sustained_watts=_median([reading.watts for reading in self.sustained]),
            flags=tuple(sorted({flag for burst in bursts for flag in burst.doubts})),
        )


def _median(readings: list[float]) -> float | None:
    return statistics.median(filter(None, readings)) if any(readings) else None
