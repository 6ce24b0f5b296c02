"""The search, in each scope of one device, for lasting shifts of level that are still in force."""

import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuboard import text
from gpuboard.figures import columns
from gpuboard.figures.columns import Floats
from gpuboard.findings import causes
from gpuboard.findings.case_groups import TELLING_SIZES, Scope, Scopes, least_effect, scopes_of
from gpuboard.findings.changepoints import partition
from gpuboard.findings.rate_history import PERSISTENT_RUNS, Rates

SMALLEST_STEP = math.log(1.03) - 5e-4  # Less the rounding of stored rates.
USUAL_NOISE = 0.01
LEAST_NOISE = 0.009


class Bar(NamedTuple):
    """What a step must reach. The more scopes of its kind there are, the more chances noise has."""

    size: float
    log_odds: float

    def at_least(self, size: float) -> "Bar":
        return self._replace(size=max(self.size, size))


WHOLE_DEVICE = Bar(SMALLEST_STEP, 3.5)
SOME_CASES = Bar(SMALLEST_STEP, 5.5)
ONE_CASE = Bar(0.08, 14.0)
# A healthy H100's smallest FFTs vary by 8% from run to run.
ONE_SMALL_CASE = Bar(0.2, 14.0)
# Part of a device must also step against the rest, or it is only the noise of whole runs.
CONTRAST_LOG_ODDS = 4.0
# A step is likelier where a version changed, so a cut there costs less.
CUT_PENALTY = 4.2
UPGRADE_PENALTY = 3.5


class Stretch(NamedTuple):
    """Successive runs of one scope at one level."""

    rows: list[int]
    steady: list[int]  # The rows without the one-offs.
    mean: float


class _Level(NamedTuple):
    stretch: Stretch
    last_before: int  # The last row of the level that it followed.


class _Tracks(NamedTuple):
    """A column a scope, and a row a run."""

    scopes: Sequence[Scope]
    bars: Sequence[Bar]
    values: Floats
    contrasts: Floats  # Against the cases outside the scope. NaN where there are none.


class Shift(NamedTuple):
    scope: Scope
    values: Floats
    before: Stretch
    after: Stretch
    last_before: int

    @property
    def size(self) -> float:
        return self.after.mean - self.before.mean


def find_shifts(rates: Rates) -> list[Shift]:
    if len(rates.runs) < 2 * PERSISTENT_RUNS:
        return []
    scopes = scopes_of(rates.series)
    deviations = _deviations(rates.table, scopes)
    # Each case adds to what is known of the device's noise, and lessens the weight of the usual figure.
    noises = columns.noise(deviations, USUAL_NOISE, prior_weight=12 / math.sqrt(len(rates.series)))
    noise = max(float(np.median(noises)), USUAL_NOISE)
    weights = np.maximum(columns.noise(deviations, noise), noise)[:, None] ** -2
    values = columns.means(deviations, scopes.members * weights)
    contrasts = values - columns.means(deviations, (1 - scopes.members) * weights)
    usual = [WHOLE_DEVICE, *[SOME_CASES] * (len(scopes.scopes) - 1)]
    bars = list(map(Bar.at_least, usual, scopes.least_effects.tolist()))
    shifts = list(_shifts(rates, _Tracks(scopes.scopes, bars, values, contrasts), noise))
    if not shifts and len(scopes.ladders) < len(rates.series):
        cases = [Scope(text.case(one), frozenset({column})) for column, one in enumerate(rates.series)]
        tracks = _Tracks(cases, _case_bars(scopes), deviations, deviations - values[:, :1])
        shifts = list(_shifts(rates, tracks, noise))
    return shifts


def _case_bars(scopes: Scopes) -> list[Bar]:
    small = {column for ladder in scopes.ladders for column in ladder[TELLING_SIZES:]}
    return [
        (ONE_SMALL_CASE if column in small else ONE_CASE).at_least(least_effect([one]))
        for column, one in enumerate(scopes.series)
    ]


def _deviations(table: Floats, scopes: Scopes) -> Floats:
    """Each case against its usual rate, aligned on its ladder's commonest size, which quick runs share."""
    count = columns.filled(table).tolist()
    anchors = np.zeros(table.shape[1], dtype=np.intp)
    for ladder in scopes.ladders:
        anchors[ladder] = max(ladder, key=count.__getitem__)
    centred = table - columns.quantile(table)
    return np.asarray(centred - np.nan_to_num(columns.quantile(centred - centred[:, anchors])))


def _shifts(rates: Rates, tracks: _Tracks, usual_noise: float) -> Iterator[Shift]:
    sizes = np.array([bar.size for bar in tracks.bars])
    flat = (_range(tracks.values) < 0.9 * sizes) | (_range(tracks.contrasts) < 0.6 * sizes)
    suspects = np.flatnonzero(~flat & (columns.filled(tracks.values) >= 2 * PERSISTENT_RUNS))
    if not len(suspects):
        return
    table, rows = columns.closed_up(tracks.values[:, suspects])
    noise = np.maximum(columns.noise(table, usual_noise), LEAST_NOISE)
    levels = partition.levels(table, noise, _penalties(rates, rows, columns.filled(table)))
    for column in np.flatnonzero(np.ptp(levels, axis=0) > 0):
        suspect, length = suspects[column], np.count_nonzero(~np.isnan(table[:, column]))
        points = zip(*(part[:length, column].tolist() for part in (rows, table, levels)), strict=True)
        stretches = [_stretch(list(run), noise[column]) for _, run in groupby(points, key=lambda p: p[2])]
        for (before, _), (after, last_before) in pairwise(_in_force(rates, stretches, sizes[suspect])):
            shift = Shift(tracks.scopes[suspect], tracks.values[:, suspect], before, after, last_before)
            if _is_clear(shift, tracks.contrasts[:, suspect], tracks.bars[suspect], noise[column]):
                yield shift


def _range(table: Floats) -> Floats:
    """The range of running medians of three. Most histories are too flat to need a closer look."""
    table = columns.closed_up(table)[0]
    first, second, third = table[:-2], table[1:-1], table[2:]
    medians = np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
    return np.asarray(np.fmax.reduce(medians) - np.fmin.reduce(medians))


def _penalties(rates: Rates, rows: NDArray[np.intp], lengths: NDArray[np.intp]) -> Floats:
    upgraded = [False, *(bool(causes.upgrades(a.versions, b.versions)) for a, b in pairwise(rates.runs))]
    eras = np.cumsum(upgraded)[rows]
    penalties = np.where(np.diff(eras, axis=0, prepend=eras[:1]) > 0, UPGRADE_PENALTY, CUT_PENALTY)
    places = np.arange(len(rows))[:, None]
    penalties[(places < PERSISTENT_RUNS) | (places > lengths - PERSISTENT_RUNS)] = np.inf
    return penalties


def _stretch(points: list[tuple[int, float, float]], noise: float) -> Stretch:
    floor = points[0][2] - noise * math.sqrt(2 * partition.SLOW_RUN_COST)
    steady = {row: value for row, value, _ in points if value >= floor} or {points[0][0]: points[0][1]}
    return Stretch([row for row, _, _ in points], list(steady), statistics.fmean(steady.values()))


def _in_force(rates: Rates, stretches: Sequence[Stretch], smallest: float) -> list[_Level]:
    """The levels that lead to the present one, without the steps that have been undone."""
    levels: list[_Level] = []
    last_row = 0
    for stretch in stretches:
        if len(stretch.rows) >= PERSISTENT_RUNS and len(stretch.steady) >= 2:
            levels = _then(rates, levels, _Level(stretch, last_row), smallest)
            last_row = stretch.rows[-1]
    return levels


def _then(rates: Rates, levels: list[_Level], new: _Level, smallest: float) -> list[_Level]:
    mean = new.stretch.mean
    for place, (old, _) in enumerate(levels):
        if abs(mean - old.mean) < smallest:
            if not _is_a_new_fall(rates, old, levels[-1].stretch, new.stretch, smallest):
                return levels[: place + 1]
            # The gain is gone, so only its loss is left to report.
            return [*(levels if place else levels[-1:]), new]
    if len(levels) < 2 or levels[-1].stretch.mean > min(levels[-2].stretch.mean, mean):
        return [*levels, new]
    # A rise after a fall takes the fall back, wholly or in part.
    fall, last_before = levels[-1]
    if mean > levels[-2].stretch.mean:
        return _then(rates, levels[:-1], new, smallest)
    return [*levels[:-1], _Level(fall._replace(mean=mean), last_before)]


def _is_a_new_fall(rates: Rates, earlier: Stretch, latest: Stretch, new: Stretch, smallest: float) -> bool:
    """Whether an upgrade, and no rollback, took away what the device had gained."""
    versions = rates.runs[new.rows[0]].versions
    return latest.mean - new.mean >= smallest and all(
        causes.upgrades(rates.runs[stretch.rows[-1]].versions, versions) for stretch in (earlier, latest)
    )


def _is_clear(shift: Shift, contrasts: Floats, bar: Bar, noise: float) -> bool:
    earlier, later = shift.before.rows, shift.after.rows
    # A longer history offers chance more places to step.
    handicap = 4 * math.log((len(earlier) + len(later)) / 8)
    if partition.log_odds(shift.values[earlier], shift.values[later], noise) < bar.log_odds + handicap:
        return False
    before, after = (part[~np.isnan(part)] for part in (contrasts[earlier], contrasts[later]))
    if not len(before) or not len(after):
        return True
    agrees = (after.mean() - before.mean()) / shift.size > 0.5
    return bool(agrees) and partition.log_odds(before, after, noise) >= CONTRAST_LOG_ODDS + handicap
