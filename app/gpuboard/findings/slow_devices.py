"""Which devices of one card are slow: against each other, and against the reference run where they are few.

Gaps are log ratios, so -0.06 is about 6% slower. Every table has a row a device.
"""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuagent.definitions import TRANSFERS
from gpuboard.figures import Series, columns
from gpuboard.figures.columns import Floats, Mask
from gpuboard.findings import causes
from gpuboard.findings.assessment import Assessment, Speed
from gpuboard.findings.case_groups import (
    LARGEST_SIZES,
    WHOLE_DEVICE,
    CaseGroups,
    Effect,
    explain,
    group_cases,
)
from gpuboard.findings.rate_history import RateLevels, stack, watched_series
from gpuboard.findings.twins import gaps_to_twins
from gpuboard.store.run_features import UNKNOWN_CONDITIONS, Conditions

HEALTHY_SPREAD = 0.02  # The standard deviation among sound twins.
DEVIATIONS = 2.7
LEAST_GAP = 0.06
# The reference is one device, in another host with other cooling.
REFERENCE_GAP = 0.085
ENOUGH_TWINS = 2
_MOST_HEALTHY_TWINS = 25  # Whose telemetry is read for a cause.

_ONE_DEVIATION_UP = 0.84  # As a quantile of the normal distribution.
_SPREAD_ERROR = 1.8  # A spread from n devices may be too wide by this share of itself, over √n.
_MEDIAN_VARIANCE = 1.2  # The median of n twins has this many times a device's variance, over n.
_MAD_TO_DEVIATION = 1.48
# Part of a device must be this much slower than the rest of it, unless its gap is well past the least.
_CONTRAST_DEVIATIONS = 4
_LEAST_CONTRAST = 0.04
_WELL_PAST = 1.5


@dataclass(frozen=True)
class Slowdown:
    effect: Effect
    twins: int  # How many it was compared with. With 0, it was the reference run.
    gaps: Floats  # Of every device from what was expected of this one, on the cases where it is slow.
    cause: str | None = None


@dataclass(frozen=True)
class TwinComparison:
    speeds: Mapping[Assessment, Speed]
    slowdowns: Mapping[Assessment, Slowdown]
    repaired: frozenset[Assessment]  # Slow before their steps, and no longer.


def compare(speeds: Mapping[Assessment, Speed], reference: Mapping[Series, float]) -> TwinComparison:
    """A slowdown that a step explains is left to that step."""
    conditions = [speed.conditions for speed in speeds.values()]
    slow_now = slow_before = _slowdowns([speed.now for speed in speeds.values()], conditions, reference)
    if any(speed.steps for speed in speeds.values()):
        slow_before = _slowdowns([speed.before_steps for speed in speeds.values()], conditions, reference)
    # One that was repaired and has fallen again is slow because of that fall.
    still_slow = set(slow_now)
    if any(speed.after_last_gain is not speed.now for speed in speeds.values()):
        at_their_best = [speed.after_last_gain for speed in speeds.values()]
        still_slow &= _slowdowns(at_their_best, conditions, reference).keys()
    members = list(speeds)
    healthy = [speeds[one] for row, one in enumerate(members) if row not in slow_now][:_MOST_HEALTHY_TWINS]
    lasting = {}
    for row, slowdown in slow_now.items():
        if row in slow_before and row in still_slow:
            cause = _cause(speeds[members[row]], healthy if slowdown.twins else [], slowdown.effect)
            lasting[members[row]] = replace(slowdown, cause=cause)
    repaired = frozenset(members[row] for row in slow_before if row not in still_slow)
    return TwinComparison(speeds, lasting, repaired)


def _cause(speed: Speed, healthy: Sequence[Speed], effect: Effect) -> str | None:
    usual = causes.typical([twin.conditions for twin in healthy])
    cause = causes.from_telemetry(speed.conditions, usual, effect)
    drivers = [twin.driver for twin in healthy if twin.driver]
    if not cause and speed.driver and drivers and speed.driver not in drivers:
        return f"driver {speed.driver} instead of {statistics.mode(drivers)}"
    return cause


def _slowdowns(
    levels: Sequence[RateLevels], conditions: Sequence[Conditions], reference: Mapping[Series, float]
) -> dict[int, Slowdown]:
    """By place in `levels`."""
    if len(levels) < (1 if reference else 2):
        return {}
    layouts = [one.series for one in levels]
    series = watched_series(layouts)
    table = stack(series, layouts, [one.values for one in levels])
    settled = stack(series, layouts, [one.settled for one in levels]) == 1
    groups = group_cases(series)

    gaps = _at_largest_sizes(groups, np.where(settled, gaps_to_twins(table), np.nan))
    twins_by_case = np.where(np.isnan(gaps), np.nan, columns.filled(table) - 1)
    twins = columns.means(twins_by_case, groups.members)
    slowdowns = _outliers(groups, table, gaps, twins)
    has_few_twins = np.nan_to_num(twins[:, WHOLE_DEVICE]) < ENOUGH_TWINS
    if not reference or not has_few_twins.any():
        return slowdowns

    # Transfers differ from host to host, so they count only where the link is known to be narrow.
    has_sound_link = [not causes.link_fault(one, UNKNOWN_CONDITIONS) for one in conditions]
    set_by_host = np.outer(has_sound_link, [one.workload in TRANSFERS for one in series])
    judged = settled & has_few_twins[:, None] & ~set_by_host
    expected = np.array([reference.get(one, np.nan) for one in series])
    gaps = _at_largest_sizes(groups, np.where(judged, table - expected, np.nan))
    return _outliers(groups, table, gaps, twins=None) | slowdowns


def _at_largest_sizes(groups: CaseGroups, gaps: Floats) -> Floats:
    kept = ~np.isnan(gaps)
    for sweep in groups.sweeps:
        if len(sweep) > LARGEST_SIZES:
            kept[:, sweep] &= np.cumsum(kept[:, sweep], axis=1) <= LARGEST_SIZES
    return np.where(kept, gaps, np.nan)


def _least_gaps(twins: Floats, group_gaps: Floats) -> Floats:
    """The gap that healthy devices seldom show: wider with few twins, and where this card's vary a lot."""
    # Slow devices are what we look for, so the spread comes from the faster half, less its own uncertainty.
    spread = columns.quantile(group_gaps, _ONE_DEVIATION_UP) - columns.quantile(group_gaps)
    spread *= 1 - _SPREAD_ERROR / np.sqrt(np.maximum(columns.filled(group_gaps), 1))
    deviation = np.fmax(spread, HEALTHY_SPREAD) * np.sqrt(1 + _MEDIAN_VARIANCE / twins)
    return np.asarray(np.maximum(DEVIATIONS * deviation, LEAST_GAP))


def _stands_out(groups: CaseGroups, gaps: Floats, group_gaps: Floats) -> Mask:
    """Whether each group is slower than the rest of its device. Among many groups, some are by chance."""
    contrasts = group_gaps - columns.means(gaps, 1 - groups.members)
    has_no_rest = np.isnan(contrasts)
    sizes = np.abs(contrasts[~has_no_rest])
    deviation = _MAD_TO_DEVIATION * float(np.median(sizes)) if len(sizes) else 0
    return has_no_rest | (contrasts <= -max(_CONTRAST_DEVIATIONS * deviation, _LEAST_CONTRAST))


def _outliers(groups: CaseGroups, table: Floats, gaps: Floats, twins: Floats | None) -> dict[int, Slowdown]:
    """`twins` counts those behind each gap, by device and group. Without it the gaps are to the reference."""
    group_gaps = columns.means(gaps, groups.members)
    least = REFERENCE_GAP if twins is None else _least_gaps(twins, group_gaps)
    slow = group_gaps <= -np.maximum(least, groups.least_effects)
    if not slow.any():
        return {}
    slow &= _stands_out(groups, gaps, group_gaps) | (group_gaps <= -_WELL_PAST * least)

    slowdowns = {}
    for row in np.flatnonzero(slow.any(axis=1)).tolist():
        places = np.flatnonzero(slow[row]).tolist()
        log_ratios = {groups.all[at]: float(group_gaps[row, at]) for at in places}
        effect = explain(groups.series, log_ratios, np.flatnonzero(np.isnan(gaps[row])).tolist())
        named = [place for place in places if groups.all[place].name in effect.names]
        named_cases = groups.members[:, named].max(axis=1, keepdims=True)
        expected = table[row] - gaps[row]
        every_gap = columns.means(table - expected, named_cases).ravel()
        count = 0 if twins is None else round(twins[row, named[0]])
        slowdowns[row] = Slowdown(replace(effect, log_ratio=float(every_gap[row])), count, every_gap)
    return slowdowns
