"""A device's history as one table: a row a run, a column a case, in log rates so that ratios subtract."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from gpuboard.figures import Series, columns
from gpuboard.figures.columns import Floats, Mask
from gpuboard.findings.observations import MAX_SERIES, Observation

PERSISTENT_RUNS = 3
_LEVEL_RUNS = 5
_FRESH_RUNS = 30


@dataclass(frozen=True, eq=False)
class Levels:
    """What a device can do at present, which a few slow runs do not lower."""

    series: tuple[Series, ...]
    values: Floats
    settled: Mask  # Measured often enough to call the device slow.


@dataclass(frozen=True, eq=False)
class Rates:
    runs: Sequence[Observation]
    series: tuple[Series, ...]
    table: Floats

    def levels(self, rows: slice) -> Levels:
        """The second best of each case's last five results, or the best of fewer."""
        newest_first = self.table[rows][-_FRESH_RUNS:][::-1]
        latest = columns.closed_up(newest_first)[0][:_LEVEL_RUNS]
        count = columns.filled(latest)
        best_first = -np.sort(-latest, axis=0)
        values = columns.pick(best_first, (count == _LEVEL_RUNS).astype(np.intp))
        return Levels(self.series, values, count >= PERSISTENT_RUNS)


def rates_of(history: Sequence[Observation]) -> Rates | None:
    runs = [run for run in history if any(rate is not None for rate in run.log_rates)]
    if not runs:
        return None
    series, table = stack([run.series for run in runs[::-1]], [run.log_rates for run in runs[::-1]])
    return Rates(runs, series, table[::-1])


def stack(
    layouts: Sequence[tuple[Series, ...]], rows: Sequence[Sequence[float | None] | Floats | Mask]
) -> tuple[tuple[Series, ...], Floats]:
    """Line up rows that list different cases. Where there are too many cases, earlier rows win."""
    # Equal layouts are nearly always one object, and hashing a layout costs more than filling its row.
    distinct = {id(layout): layout for layout in layouts}
    series, places = _union(distinct.values())
    place_of = dict(zip(distinct, places, strict=True))
    table = np.full((len(rows), len(series) + 1), np.nan)  # The last column takes what is left out.
    for index, (layout, row) in enumerate(zip(layouts, rows, strict=True)):
        table[index, place_of[id(layout)]] = row
    return series, table[:, :-1]


def _union(layouts: Collection[tuple[Series, ...]]) -> tuple[tuple[Series, ...], list[NDArray[np.intp]]]:
    series = _shared(tuple(sorted(islice(dict.fromkeys(chain.from_iterable(layouts)), MAX_SERIES))))
    column = {one: index for index, one in enumerate(series)}
    return series, [np.array([column.get(one, -1) for one in layout], dtype=np.intp) for layout in layouts]


@lru_cache(maxsize=64)
def _shared(series: tuple[Series, ...]) -> tuple[Series, ...]:
    """One object for equal lists, so that twins share theirs."""
    return series
