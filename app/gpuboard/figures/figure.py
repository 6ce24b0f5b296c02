"""A series, and what it comes to: a figure, or the reason for none."""

from datetime import datetime
from typing import Literal, NamedTuple

from gpuagent.definitions import ResultKey
from gpuboard.figures.verdicts import Verdict

Origin = Literal["measured", "reference", "imported"]


class Series(ResultKey, frozen=True):
    """The results of one key from one origin, over time."""

    origin: Origin

    @classmethod
    def of(cls, key: ResultKey, origin: Origin) -> "Series":
        return cls(**key.key_fields(), origin=origin)


class Figure(NamedTuple):
    """A median, with the range and count of what it covers: a device's results, or a card's devices."""

    rate: float
    unit: str
    low: float
    high: float
    count: int  # type: ignore[assignment]  # Hides tuple.count, which nothing needs.
    end_to_end_rate: float | None = None
    watts: float | None = None
    sustained_rate: float | None = None
    sustained_watts: float | None = None
    flags: tuple[str, ...] = ()
    # When a device's results were measured.
    first_at: datetime | None = None
    last_at: datetime | None = None

    @property
    def spread(self) -> float:
        return (self.high - self.low) / self.rate


class Gap(NamedTuple):
    """Why the latest result of a series gave no figure."""

    verdict: Verdict
    reason: str | None
    at: datetime
    last_good_at: datetime | None = None  # When it last gave a rate.

    @property
    def text(self) -> str:
        return f"{self.verdict}: {self.reason}" if self.reason else self.verdict
