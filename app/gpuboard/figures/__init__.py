"""From results to figures: which results count, a device's median, and a card's median over devices."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuagent import report
from gpuagent.definitions import DIAGNOSTICS, ResultKey

WINDOW = 5
# These slow a result without spoiling it. Such results stand in only where there is no clean one.
DOUBTFUL_FLAGS = frozenset({"noisy", "throttled", "cpu_busy", "on_battery"})

Origin = Literal["measured", "reference", "imported"]
Verdict = Literal[
    "clean", "flagged", "skipped", "failed", "wrong", "contended", "impossible", "diagnostic", "retracted"
]

COUNTED: tuple[Verdict, ...] = ("clean", "flagged")  # In figures.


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

    @property
    def spread(self) -> float:
        return (self.high - self.low) / self.rate


class Gap(NamedTuple):
    """Why the latest result of a series gave no figure."""

    verdict: Verdict
    reason: str | None
    at: datetime

    @property
    def text(self) -> str:
        return f"{self.verdict}: {self.reason}" if self.reason else self.verdict


def is_contended(device: report.Device, result: report.Result) -> bool:
    """Whether other work shared the device. For a CPU, a busy host is just that."""
    return "contended" in result.flags or (device.kind == "cpu" and "cpu_busy" in result.flags)


def judge(device: report.Device, result: report.Result, impossible: bool) -> Verdict:
    if result.status != "ok":
        return result.status
    if result.workload in DIAGNOSTICS:
        return "diagnostic"
    if impossible:
        return "impossible"
    if is_contended(device, result):
        return "contended"
    return "clean" if DOUBTFUL_FLAGS.isdisjoint(result.flags) else "flagged"


# Windows hold plain tuples that sort by time and then by value, so arrival order never matters.
# Times are Unix seconds, and 0 stands for a reading that was not taken.
Burst = tuple[float, float, float, float, str, str]  # time, rate, end-to-end rate, watts, unit, flags
Load = tuple[float, float, float]  # time, sustained rate, watts
Outcome = tuple[float, Verdict, str]  # time, verdict, reason


@dataclass(slots=True)
class Window:
    """All that must be kept of one device's series to give its figure after any further result."""

    latest: Outcome
    bursts: list[Burst] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)

    def add(self, outcome: Outcome, burst: Burst | None, load: Load | None) -> None:
        self.latest = max(self.latest, outcome)
        if burst:
            bursts = [*self.bursts, burst]
            self.bursts = sorted([clean for clean in bursts if not clean[5]] or bursts)[-WINDOW:]
        if load:
            self.loads = sorted([*self.loads, load])[-WINDOW:]

    @property
    def gap(self) -> Gap | None:
        at, verdict, reason = self.latest
        if verdict in COUNTED:
            return None
        return Gap(verdict, reason or None, datetime.fromtimestamp(at, UTC))

    @property
    def figure(self) -> Figure | None:
        if not self.bursts:
            return None
        unit = self.bursts[-1][4]
        _, rates, end_to_end, watts, _, flags = zip(*[b for b in self.bursts if b[4] == unit], strict=True)
        _, sustained_rates, sustained_watts = zip(*self.loads, strict=True) if self.loads else ((), (), ())
        return Figure(
            statistics.median(rates),
            unit,
            min(rates),
            max(rates),
            len(rates),
            _median_of_taken(end_to_end),
            _median_of_taken(watts),
            _median_of_taken(sustained_rates),
            _median_of_taken(sustained_watts),
            tuple(sorted(set(" ".join(flags).split()))) if flags[0] else (),
        )


def _median_of_taken(readings: Sequence[float]) -> float | None:
    return statistics.median(filter(None, readings)) if any(readings) else None


class _Layout:
    """The series and units of a table's rows. Twins share one, so their tables stack without look-ups."""

    def __init__(self, keys: tuple[tuple[Series, str], ...]) -> None:
        self.keys = keys
        self.rows = {series: row for row, (series, _) in enumerate(keys)}


_shared_layout = lru_cache(maxsize=1024)(_Layout)
_MEDIAN_COLUMNS = [0, 4, 5, 6, 7]


class FigureTable(Mapping[Series, Figure]):
    """A device's figures, packed: a large lab holds a hundred thousand of them in memory."""

    __slots__ = ("flags", "layout", "values_array")

    def __init__(self, figures: Mapping[Series, Figure]) -> None:
        ordered = sorted(figures.items())
        self.layout = _shared_layout(tuple((series, figure.unit) for series, figure in ordered))
        rows = [(figure.rate, *figure[2:9]) for _, figure in ordered]
        self.values_array: NDArray[np.float64] = np.array(rows, dtype=np.float64).reshape(-1, 8)
        self.flags = {row: figure.flags for row, (_, figure) in enumerate(ordered) if figure.flags}

    def __getitem__(self, series: Series) -> Figure:
        row = self.layout.rows[series]
        rate, low, high, count, *extras = self.values_array[row].tolist()
        unit = self.layout.keys[row][1]
        return _figure(rate, unit, low, high, int(count), extras, self.flags.get(row, ()))

    def __contains__(self, series: object) -> bool:
        return series in self.layout.rows

    def __iter__(self) -> Iterator[Series]:
        return iter(self.layout.rows)

    def __len__(self) -> int:
        return len(self.layout.rows)


def _figure(
    rate: float, unit: str, low: float, high: float, count: int, extras: list[float], flags: tuple[str, ...]
) -> Figure:
    end_to_end, watts, sustained, sustained_watts = [None if math.isnan(x) else x for x in extras]
    return Figure(rate, unit, low, high, count, end_to_end, watts, sustained, sustained_watts, flags)


def across_devices(tables: Sequence[FigureTable]) -> dict[Series, Figure]:
    """Each series' median over the devices, of which each counts once."""
    layouts = {table.layout for table in tables}
    keys = sorted({key for layout in layouts for key in layout.keys})
    index = {key: row for row, key in enumerate(keys)}
    places = {layout: np.array([index[key] for key in layout.keys], dtype=np.intp) for layout in layouts}
    values = np.full((len(tables), len(keys), 8), np.nan)
    for device, table in enumerate(tables):
        values[device, places[table.layout]] = table.values_array
    flags = _prefer_clean(values, tables, places)

    ordered = np.sort(values[:, :, _MEDIAN_COLUMNS].transpose(1, 2, 0))  # NaN sorts last.
    counts = np.count_nonzero(~np.isnan(ordered), axis=2)
    lower, upper, highest = (
        np.take_along_axis(ordered, place[:, :, None], axis=2)[:, :, 0]
        for place in ((counts - 1) // 2, counts // 2, counts - 1)
    )
    columns = ((lower + upper) / 2, ordered[:, 0, 0], highest[:, 0], counts[:, 0])
    figures: dict[Series, Figure] = {}
    for row, (medians, low, high, count) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
        series, unit = keys[row]
        # Scripts may disagree on the unit of their own workload; the commonest stands.
        if series not in figures or count > figures[series].count:
            figures[series] = _figure(medians[0], unit, low, high, count, medians[1:], flags.get(row, ()))
    return figures


def _prefer_clean(
    values: NDArray[np.float64], tables: Sequence[FigureTable], places: Mapping[_Layout, NDArray[np.intp]]
) -> dict[int, tuple[str, ...]]:
    """Blank the flagged devices of rows that have a clean one, and give the flags of the other rows."""
    flagged: dict[int, dict[int, tuple[str, ...]]] = {}
    for device, table in enumerate(tables):
        for row, flags in table.flags.items():
            flagged.setdefault(int(places[table.layout][row]), {})[device] = flags
    remaining = {}
    for row, devices in flagged.items():
        if np.count_nonzero(~np.isnan(values[:, row, 0])) > len(devices):
            values[list(devices), row] = np.nan
        else:
            remaining[row] = tuple(sorted({flag for flags in devices.values() for flag in flags}))
    return remaining
