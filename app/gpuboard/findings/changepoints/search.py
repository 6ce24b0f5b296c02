"""The search, in each group of one device, for lasting shifts of level that are still in force."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gpuboard import text
from gpuboard.figures import columns
from gpuboard.figures.columns import Floats, Indices
from gpuboard.findings import causes
from gpuboard.findings.case_groups import (
    LARGEST_SIZES,
    WHOLE_DEVICE,
    CaseGroup,
    CaseGroups,
    group_cases,
    least_effect,
)
from gpuboard.findings.changepoints import partition
from gpuboard.findings.changepoints.noise import PRIOR_WEIGHT, estimate_noise
from gpuboard.findings.rate_history import PERSISTENT_RUNS, RateHistory

SMALLEST_STEP = math.log(1.03) - 5e-4  # Less the rounding of stored rates.
USUAL_NOISE = 0.01
LEAST_NOISE = 0.009
# Part of a device must also step against the rest, or it is only the noise of whole runs.
CONTRAST_LOG_ODDS = 4.0
LEAST_AGREEMENT = 0.5  # The share of a shift that a second way of measuring it must show.
# A step is likelier where a version changed, so a cut there costs less.
CUT_PENALTY = 4.2
UPGRADE_PENALTY = 3.5
# A longer history offers chance more places to step, so it must give more log odds than a short one.
_SHORT_HISTORY = 8
_LOG_ODDS_PER_LOG_LENGTH = 4
# A group is not searched if its values, or its contrasts, span less than this share of its smallest step.
_FLAT_VALUES = 0.9
_FLAT_CONTRASTS = 0.6
_LEAST_STEADY_RUNS = 2


@dataclass(frozen=True)
class Threshold:
    """What a step must reach. The more groups of its kind there are, the more chances noise has."""

    size: float
    log_odds: float

    def at_least(self, size: float) -> "Threshold":
        return Threshold(max(self.size, size), self.log_odds)


ALL_CASES = Threshold(SMALLEST_STEP, log_odds=3.5)
SOME_CASES = Threshold(SMALLEST_STEP, log_odds=5.5)
ONE_CASE = Threshold(0.08, log_odds=14.0)
# A healthy H100's smallest FFTs vary by 8% from run to run.
ONE_SMALL_CASE = Threshold(0.2, log_odds=14.0)


@dataclass(frozen=True)
class Segment:
    """Successive runs of one group at one level."""

    rows: list[int]
    steady: list[int]  # The rows without the one-offs.
    mean: float
    last_before: int = 0  # The last row of the lasting segment that it followed.


@dataclass(frozen=True)
class _GroupTable:
    """A column a group, and a row a run."""

    groups: Sequence[CaseGroup]
    thresholds: Sequence[Threshold]
    values: Floats
    contrasts: Floats  # Against the cases outside the group. NaN where there are none.


@dataclass(frozen=True)
class Shift:
    group: CaseGroup
    values: Floats
    before: Segment
    after: Segment

    @property
    def size(self) -> float:
        return self.after.mean - self.before.mean


def find_shifts(rates: RateHistory) -> list[Shift]:
    """In groups of cases, or failing that in single sizes."""
    if len(rates.runs) < 2 * PERSISTENT_RUNS or not rates.series:
        return []
    groups = group_cases(rates.series)
    deviations = _deviations(rates.table, groups)
    # Each case adds to what is known of the device's noise, and lessens the weight of the usual figure.
    noises = estimate_noise(deviations, USUAL_NOISE, PRIOR_WEIGHT / math.sqrt(len(rates.series)))
    noise = max(float(np.median(noises)), USUAL_NOISE)
    weights = np.maximum(estimate_noise(deviations, noise), noise)[:, None] ** -2
    values = columns.means(deviations, groups.members * weights)
    contrasts = values - columns.means(deviations, (1 - groups.members) * weights)
    thresholds = [
        (ALL_CASES if place == WHOLE_DEVICE else SOME_CASES).at_least(least)
        for place, least in enumerate(groups.least_effects.tolist())
    ]
    shifts = list(_shifts(rates, _GroupTable(groups.all, thresholds, values, contrasts), noise))
    has_several_sizes = len(groups.sweeps) < len(rates.series)
    if shifts or not has_several_sizes:
        return shifts
    cases = [CaseGroup(text.case(one), frozenset({column})) for column, one in enumerate(rates.series)]
    contrasts = deviations - values[:, [WHOLE_DEVICE]]
    return list(_shifts(rates, _GroupTable(cases, _case_thresholds(groups), deviations, contrasts), noise))


def _case_thresholds(groups: CaseGroups) -> list[Threshold]:
    small = {column for sweep in groups.sweeps for column in sweep[LARGEST_SIZES:]}
    return [
        (ONE_SMALL_CASE if column in small else ONE_CASE).at_least(least_effect([one]))
        for column, one in enumerate(groups.series)
    ]


def _deviations(table: Floats, groups: CaseGroups) -> Floats:
    """Each case against its usual rate, aligned so that a mean stays put when a case comes or goes.

    Sweeps are aligned on the commonest cases, and sizes on their sweep's commonest, which quick runs share.
    """
    count = columns.filled(table)
    anchors = np.zeros(table.shape[1], dtype=np.intp)
    for sweep in groups.sweeps:
        anchors[sweep] = max(sweep, key=count.__getitem__)
    centred = table - columns.quantile(table)
    centred = _aligned(centred, columns.quantile(centred[:, count == count.max()].T)[:, None])
    return _aligned(centred, centred[:, anchors])


def _aligned(table: Floats, guides: Floats) -> Floats:
    """Each column moved to where it agrees with its guide, in the runs that have both."""
    return np.asarray(table - np.nan_to_num(columns.quantile(table - guides)))


def _shifts(rates: RateHistory, searched: _GroupTable, usual_noise: float) -> Iterator[Shift]:
    sizes = np.array([threshold.size for threshold in searched.thresholds])
    is_flat = _range(searched.values) < _FLAT_VALUES * sizes
    is_flat |= _range(searched.contrasts) < _FLAT_CONTRASTS * sizes
    suspects = np.flatnonzero(~is_flat & (columns.filled(searched.values) >= 2 * PERSISTENT_RUNS))
    if not len(suspects):
        return
    table = columns.closed_up(searched.values[:, suspects])
    rows = columns.closed_up_rows(searched.values[:, suspects])
    lengths = columns.filled(table)
    noise = np.maximum(estimate_noise(table, usual_noise), LEAST_NOISE)
    levels = partition.levels(table, noise, _penalties(rates, rows, lengths))
    for column in np.flatnonzero(np.ptp(levels, axis=0) > 0):
        place, length = int(suspects[column]), lengths[column]
        values, threshold = searched.values[:, place], searched.thresholds[place]
        segments = _segments(values, rows[:length, column], levels[:length, column], noise[column])
        for before, after in pairwise(_in_force(rates, segments, threshold.size)):
            shift = Shift(searched.groups[place], values, before, after)
            if _is_clear(shift, searched.contrasts[:, place], threshold, noise[column]):
                yield shift


def _range(table: Floats) -> Floats:
    """The range of running medians of three. Most histories are too flat to need a closer look."""
    table = columns.closed_up(table)
    first, second, third = table[:-2], table[1:-1], table[2:]
    medians = np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
    return np.asarray(np.fmax.reduce(medians) - np.fmin.reduce(medians))


def _penalties(rates: RateHistory, rows: Indices, lengths: Indices) -> Floats:
    upgraded = [False, *(bool(causes.upgrades(a.versions, b.versions)) for a, b in pairwise(rates.runs))]
    upgrades_so_far = np.cumsum(upgraded)[rows]
    penalties = np.where(
        np.diff(upgrades_so_far, axis=0, prepend=upgrades_so_far[:1]) > 0, UPGRADE_PENALTY, CUT_PENALTY
    )
    places = np.arange(len(rows))[:, None]
    penalties[(places < PERSISTENT_RUNS) | (places > lengths - PERSISTENT_RUNS)] = np.inf
    return penalties


def _segments(values: Floats, rows: Indices, levels: Floats, noise: float) -> Iterator[Segment]:
    """`levels` has the level of each of `rows`."""
    cuts = np.flatnonzero(np.diff(levels)) + 1
    for start, stop in pairwise((0, *cuts, len(rows))):
        own = rows[start:stop].tolist()
        one_off_below = levels[start] - noise * math.sqrt(2 * partition.SLOW_RUN_COST)
        steady = [row for row in own if values[row] >= one_off_below] or own[:1]
        yield Segment(own, steady, statistics.fmean(values[steady]))


def _in_force(rates: RateHistory, segments: Iterator[Segment], smallest: float) -> list[Segment]:
    """The levels that lead to the present one, without the steps that have been undone."""
    levels: list[Segment] = []
    last_row = 0
    for segment in segments:
        if len(segment.rows) >= PERSISTENT_RUNS and len(segment.steady) >= _LEAST_STEADY_RUNS:
            levels = _followed_by(rates, levels, replace(segment, last_before=last_row), smallest)
            last_row = segment.rows[-1]
    # A gain is not in force once the device has fallen below where it began.
    while len(levels) > 2 and levels[-1].mean < levels[0].mean < levels[1].mean:
        levels = levels[1:]
    return levels


def _followed_by(rates: RateHistory, levels: list[Segment], new: Segment, smallest: float) -> list[Segment]:
    for place, old in enumerate(levels):
        if abs(new.mean - old.mean) < smallest:
            if not _is_a_new_fall(rates, old, levels[-1], new, smallest):
                return levels[: place + 1]
            # The gain is gone, so only its loss is left to report.
            return [*(levels if place else levels[-1:]), new]
    if len(levels) < 2 or levels[-1].mean > min(levels[-2].mean, new.mean):
        return [*levels, new]
    # A rise after a fall takes the fall back, wholly or in part.
    *earlier, fall = levels
    if new.mean > earlier[-1].mean:
        return _followed_by(rates, earlier, new, smallest)
    return [*earlier, replace(fall, mean=new.mean)]


def _is_a_new_fall(
    rates: RateHistory, earlier: Segment, latest: Segment, new: Segment, smallest: float
) -> bool:
    """Whether an upgrade, and no rollback, took away what the device had gained."""
    versions = rates.runs[new.rows[0]].versions
    return latest.mean - new.mean >= smallest and all(
        causes.upgrades(rates.runs[segment.rows[-1]].versions, versions) for segment in (earlier, latest)
    )


def _is_clear(shift: Shift, contrasts: Floats, threshold: Threshold, noise: float) -> bool:
    earlier, later = shift.before.rows, shift.after.rows
    for_length = _LOG_ODDS_PER_LOG_LENGTH * math.log((len(earlier) + len(later)) / _SHORT_HISTORY)
    if (
        partition.log_odds(shift.values[earlier], shift.values[later], noise)
        < threshold.log_odds + for_length
    ):
        return False
    before, after = (part[~np.isnan(part)] for part in (contrasts[earlier], contrasts[later]))
    if not len(before) or not len(after):
        return True
    agrees = (after.mean() - before.mean()) / shift.size > LEAST_AGREEMENT
    return bool(agrees) and partition.log_odds(before, after, noise) >= CONTRAST_LOG_ODDS + for_length
