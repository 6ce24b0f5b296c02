"""The one shape that every shown number has, whichever of the five origins it comes from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from gpuagent.definitions import WORKLOADS
from gpuagent.units import format_rate
from gpuboard import text
from gpuboard.catalog import Published
from gpuboard.lab import Figure, Series
from gpuboard.tasks import Task

ShownOrigin = Literal["measured", "reference", "imported", "published", "spec"]
# Most trusted first. A card is shown by the first that it has.
ORIGINS: tuple[ShownOrigin, ...] = ("measured", "reference", "imported", "published", "spec")
CHECKED: tuple[ShownOrigin, ...] = ("measured", "reference")
TIMED: tuple[ShownOrigin, ...] = (*CHECKED, "imported")


@dataclass(frozen=True, slots=True)
class Rate:
    """Work a second, and where the number comes from. `low` and `high` span the card's devices."""

    rate: float
    unit: str
    origin: ShownOrigin
    size: int | None
    backend: str | None
    implementation: str
    devices: int | None = None
    low: float | None = None
    high: float | None = None
    end_to_end_rate: float | None = None
    sustained_rate: float | None = None
    sustained_watts: float | None = None
    flags: tuple[str, ...] = ()
    other_definition: str | None = None
    source: str | None = None
    note: str | None = None

    @classmethod
    def timed(cls, series: Series, figure: Figure) -> Self:
        return cls(
            rate=figure.rate,
            unit=figure.unit,
            origin=series.origin,
            size=series.size,
            backend=series.backend,
            implementation=series.implementation,
            devices=figure.count,
            low=figure.low,
            high=figure.high,
            end_to_end_rate=figure.end_to_end_rate,
            sustained_rate=figure.sustained_rate,
            sustained_watts=figure.sustained_watts,
            flags=figure.flags,
        )

    @classmethod
    def published(cls, figure: Published) -> Self:
        return cls(
            rate=figure.rate,
            unit=WORKLOADS[figure.workload].unit,
            origin="published",
            size=figure.size,
            backend=figure.backend,
            implementation=f"{figure.tool}, {figure.software}",
            other_definition=figure.other_definition,
            source=figure.source,
            note=f"{figure.note or ''} Licence: {figure.licence}.".strip(),
        )

    def title(self, task: Task) -> str:
        """What was timed, which for a published figure may not be our definition of the task."""
        return f"{self.other_definition} in {task.precision}" if self.other_definition else task.title

    @property
    def text(self) -> str:
        return format_rate(self.rate, self.unit)

    @property
    def software(self) -> str:
        return text.software_text(self.backend, self.implementation)

    @property
    def method(self) -> str:
        """Such as "cuBLAS, N = 4096"."""
        parts = (self.software, self.size and f"N = {text.size_text(self.size)}", self.other_definition)
        return ", ".join(part for part in parts if part)

    @property
    def spread(self) -> float | None:
        if not (self.low and self.high and self.devices and self.devices > 1):
            return None
        return (self.high - self.low) / self.rate


def fastest(rates: Iterable[Rate]) -> Rate | None:
    """A figure under another definition counts only when there is none under ours."""
    return max(rates, key=lambda rate: (not rate.other_definition, rate.rate), default=None)


def fastest_by_size(rates: Iterable[Rate]) -> dict[int, Rate]:
    ascending = sorted(rates, key=lambda rate: rate.rate)
    return {rate.size: rate for rate in ascending if rate.size and not rate.other_definition}


class RatePair(NamedTuple):
    ours: Rate
    theirs: Rate

    @property
    def ratio(self) -> float:
        return self.ours.rate / self.theirs.rate


def at_largest_shared_size(ours: dict[int, Rate], theirs: dict[int, Rate]) -> RatePair | None:
    shared = [size for size in ours if size in theirs and ours[size].unit == theirs[size].unit]
    return RatePair(ours[max(shared)], theirs[max(shared)]) if shared else None
