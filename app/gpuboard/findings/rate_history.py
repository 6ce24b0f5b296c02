"""A device's history as one table: a row a run, a column a case, in log rates so that ratios subtract."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np

from gpuboard.figures import Series, columns
from gpuboard.figures.columns import Floats, Mask
from gpuboard.store.run_features import MAX_SERIES, RunFeatures

PERSISTENT_RUNS = 3
_LEVEL_RUNS = 5
_FRESH_RUNS = 30
CLEARLY_FASTER = 0.05  # As a log ratio.


@dataclass(frozen=True, eq=False)
class RateLevels:
    """What a device can do at present, which a few slow runs do not lower."""

    series: tuple[Series, ...]
    values: Floats
    settled: Mask  # Measured often enough to call the device slow.


@dataclass(frozen=True, eq=False)
class RateHistory:
    runs: Sequence[RunFeatures]
    series: tuple[Series, ...]
    table: Floats

    def levels(self, start: int = 0, stop: int | None = None) -> RateLevels:
        """The second best of each case's last five results, or the best of fewer."""
        newest_first = self.table[start:stop][-_FRESH_RUNS:][::-1]
        latest = columns.closed_up(newest_first)[:_LEVEL_RUNS]
        count = columns.filled(latest)
        best_first = -np.sort(-latest, axis=0)
        values = columns.pick(best_first, (count == _LEVEL_RUNS).astype(np.intp))
        values[_outdated(newest_first, values)] = np.nan
        return RateLevels(self.series, values, count >= PERSISTENT_RUNS)

    def repeated(self) -> "RateHistory":
        """Without the cases measured too seldom to have a level, such as those of one size sweep."""
        kept = columns.filled(self.table) >= PERSISTENT_RUNS
        return RateHistory(self.runs, tuple(compress(self.series, kept)), self.table[:, kept])


def _outdated(newest_first: Floats, levels: Floats) -> Mask:
    """The cases that have had no rate since the others recovered, as when one crashes."""
    is_lapsed: Mask = columns.filled(newest_first[:PERSISTENT_RUNS]) == 0
    if not is_lapsed.any() or is_lapsed.all():
        return is_lapsed
    of_others = columns.quantile((newest_first - levels)[:, ~is_lapsed].T)
    beside_each = np.where(np.isnan(newest_first), np.nan, of_others[:, None])
    return is_lapsed & (columns.quantile(columns.closed_up(beside_each)[:_LEVEL_RUNS]) < -CLEARLY_FASTER)


def rate_history(history: Sequence[RunFeatures]) -> RateHistory | None:
    runs = [run for run in history if any(rate is not None for rate in run.log_rates)]
    if not runs:
        return None
    layouts = [run.series for run in runs]
    series = watched_series(layouts[::-1])
    return RateHistory(runs, series, stack(series, layouts, [run.log_rates for run in runs]))


def watched_series(layouts: Sequence[tuple[Series, ...]]) -> tuple[Series, ...]:
    """Every case of the layouts, or of too many, the usual ones. Among equals, earlier layouts win.

    Each layout shares one vote among its cases, so a sweep of hundreds of sizes displaces none.
    """
    # Equal layouts are nearly always one object, and hashing a layout costs more than filling its row.
    distinct = {id(layout): layout for layout in layouts}
    repeats = Counter(map(id, layouts))
    votes: dict[Series, float] = defaultdict(float)
    for identity, layout in distinct.items():
        for one in layout:
            votes[one] += repeats[identity] / len(layout)
    return _shared(tuple(sorted(heapq.nlargest(MAX_SERIES, votes, key=votes.__getitem__))))


def stack(
    series: Sequence[Series],
    layouts: Sequence[tuple[Series, ...]],
    rows: Sequence[Sequence[float | None] | Floats | Mask],
) -> Floats:
    """Line up rows that list different cases, with a column for each of `series`."""
    column = {one: index for index, one in enumerate(series)}
    left_out = len(series)
    table = np.full((len(rows), left_out + 1), np.nan)
    places: dict[int, columns.Indices] = {}
    for index, (layout, row) in enumerate(zip(layouts, rows, strict=True)):
        if id(layout) not in places:
            places[id(layout)] = np.array([column.get(one, left_out) for one in layout], dtype=np.intp)
        table[index, places[id(layout)]] = row
    return table[:, :left_out]


@lru_cache(maxsize=64)
def _shared(series: tuple[Series, ...]) -> tuple[Series, ...]:
    """One object for equal lists, so that twins share theirs."""
    return series
