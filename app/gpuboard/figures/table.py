"""A device's figures, packed, and their medians over the devices of a card."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from gpuboard.figures.columns import Indices, quantile
from gpuboard.figures.figure import Figure, Series

_MEDIANS = ("rate", "end_to_end_rate", "watts", "sustained_rate", "sustained_watts")
# The numbers of a Figure. NaN stands for None.
_NUMBERS = np.dtype([*((name, float) for name in (*_MEDIANS, "low", "high")), ("count", int)])
_numbers_of = attrgetter(*_NUMBERS.names or ())

_Heading = tuple[Series, str]  # With its unit.
_Times = tuple[datetime | None, datetime | None]


class _Layout:
    """The headings of a table's rows. Twins share one, so their tables stack without look-ups."""

    def __init__(self, headings: tuple[_Heading, ...]) -> None:
        self.headings = headings
        self.rows = {series: row for row, (series, _) in enumerate(headings)}


_layouts: WeakValueDictionary[tuple[_Heading, ...], _Layout] = WeakValueDictionary()


class FigureTable(Mapping[Series, Figure]):
    """A large lab holds a hundred thousand figures in memory."""

    __slots__ = ("flags", "layout", "numbers", "times")

    def __init__(self, figures: Mapping[Series, Figure]) -> None:
        ordered = sorted(figures)
        headings = tuple((series, figures[series].unit) for series in ordered)
        self.layout = _layouts.get(headings) or _layouts.setdefault(headings, _Layout(headings))
        self.numbers = np.array([_numbers_of(figures[series]) for series in ordered], dtype=_NUMBERS)
        self.times = _times([figures[series] for series in ordered])
        self.flags = {row: flags for row, series in enumerate(ordered) if (flags := figures[series].flags)}

    def __getitem__(self, series: Series) -> Figure:
        row = self.layout.rows[series]
        _, unit = self.layout.headings[row]
        return _figure(self.numbers.item(row), unit, self.flags.get(row, ()), self.times[row])

    def rate_of(self, series: Series) -> float | None:
        """Without building the figure, for a page that reads thousands of devices."""
        row = self.layout.rows.get(series)
        return None if row is None else float(self.numbers["rate"].item(row))

    def is_flagged(self, series: Series) -> bool:
        return self.layout.rows[series] in self.flags

    def __contains__(self, series: object) -> bool:
        return series in self.layout.rows

    def __iter__(self) -> Iterator[Series]:
        return iter(self.layout.rows)

    def __len__(self) -> int:
        return len(self.layout.rows)


def _times(figures: Sequence[Figure]) -> list[_Times]:
    """Most of a device's figures come from the same runs, and share one object."""
    distinct: dict[_Times, _Times] = {}
    pairs = ((figure.first_at, figure.last_at) for figure in figures)
    return [distinct.setdefault(pair, pair) for pair in pairs]


def _figure(
    numbers: Sequence[float], unit: str, flags: tuple[str, ...], times: _Times = (None, None)
) -> Figure:
    rate, *others, low, high, count = numbers
    end_to_end, watts, sustained, sustained_watts = [None if math.isnan(one) else one for one in others]
    return Figure(
        rate, unit, low, high, int(count), end_to_end, watts, sustained, sustained_watts, flags, *times
    )


def across_devices(tables: Sequence[FigureTable]) -> dict[Series, Figure]:
    """Each series' median over the devices, of which each counts once. Flagged ones only stand in."""
    layouts = {table.layout for table in tables}
    headings = sorted({heading for layout in layouts for heading in layout.headings})
    if not headings:
        return {}
    index = {heading: group for group, heading in enumerate(headings)}
    groups_of = {layout: np.array([index[one] for one in layout.headings], np.intp) for layout in layouts}

    # One row for each figure of each device, with the group of its heading.
    numbers = np.concatenate([table.numbers.view(np.uint8) for table in tables]).view(_NUMBERS)
    groups = np.concatenate([groups_of[table.layout] for table in tables])
    clean, flags, start = np.ones(len(groups), bool), defaultdict[int, set[str]](set), 0
    for table in tables:
        for row, doubts in table.flags.items():
            clean[start + row] = False
            flags[int(groups[start + row])].update(doubts)
        start += len(table)
    has_clean = np.bincount(groups[clean], minlength=len(headings)) > 0
    counted = clean | ~has_clean[groups]

    figures: dict[Series, Figure] = {}
    for group, summary in enumerate(_summarise(numbers, groups, np.flatnonzero(counted)).tolist()):
        series, unit = headings[group]
        figure = _figure(summary, unit, () if has_clean[group] else tuple(sorted(flags[group])))
        # Scripts may disagree on the unit of their own workload; the commonest stands.
        if series not in figures or figure.count > figures[series].count:
            figures[series] = figure
    return figures


def _summarise(numbers: NDArray[np.void], groups: Indices, counted: Indices) -> NDArray[np.void]:
    """A row for each group. Groups of one size make a table together, so that none is padded."""
    groups = groups[counted]
    order, sizes = counted[np.argsort(groups, kind="stable")], np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    summaries = np.empty(len(sizes), _NUMBERS)
    summaries["count"] = sizes
    for size in set(sizes.tolist()):
        chosen = sizes == size
        rows = order[starts[chosen] + np.arange(size)[:, np.newaxis]]
        for name in _MEDIANS:
            summaries[name][chosen] = quantile(numbers[name][rows])
        rates = numbers["rate"][rows]
        summaries["low"][chosen], summaries["high"][chosen] = rates.min(axis=0), rates.max(axis=0)
    return summaries
