"""Compare the devices of one card with each other, and with the reference run where they are too few."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuboard.figures import Series, columns
from gpuboard.figures.columns import Floats
from gpuboard.findings import causes
from gpuboard.findings.assessment import Assessment, Speed
from gpuboard.findings.case_groups import TELLING_SIZES, Effect, Scopes, explain, scopes_of
from gpuboard.findings.observations import UNKNOWN_CONDITIONS
from gpuboard.findings.rate_history import Levels, stack
from gpuboard.findings.twins import gaps_to_twins
from gpuboard.views.shown_rate import TRANSFERS

HEALTHY_SPREAD = 0.02
DEVIATIONS = 2.7
LEAST_GAP = 0.06
# The reference is one device, in another host with other cooling.
REFERENCE_GAP = 0.085
ENOUGH_TWINS = 2
_WITNESSES = 25


class Lag(NamedTuple):
    effect: Effect
    twins: int  # How many it was compared with. With 0, it was the reference run.
    gaps: Floats  # Of every member from what was expected of this one, on the cases where it lags.
    cause: str | None = None


@dataclass(frozen=True)
class Comparison:
    members: Sequence[Assessment]
    speeds: Sequence[Speed]
    lags: Mapping[int, Lag]  # By place in `members`.
    repaired: frozenset[Assessment]  # Slow before their steps, and no longer.


def compare(members: Sequence[Assessment], reference: Mapping[Series, float]) -> Comparison:
    """Every member has a speed. A lag that a step explains is left to that step."""
    speeds = [one.speed for one in members if one.speed]
    lags = _lags(speeds, [speed.now for speed in speeds], reference)
    stepped = any(speed.steps for speed in speeds)
    earlier = _lags(speeds, [speed.before_steps for speed in speeds], reference) if stepped else lags
    healthy = [speed for place, speed in enumerate(speeds) if place not in lags][:_WITNESSES]
    lasting = {
        place: lag._replace(cause=_cause(speeds[place], healthy if lag.twins else [], lag.effect))
        for place, lag in lags.items()
        if place in earlier
    }
    return Comparison(members, speeds, lasting, frozenset(members[place] for place in earlier.keys() - lags))


def _cause(speed: Speed, healthy: Sequence[Speed], effect: Effect) -> str | None:
    usual = causes.typical([twin.conditions for twin in healthy] or [UNKNOWN_CONDITIONS])
    cause = causes.from_telemetry(speed.conditions, usual, effect)
    drivers = [twin.driver for twin in healthy if twin.driver]
    if not cause and speed.driver and drivers and speed.driver not in drivers:
        return f"driver {speed.driver} instead of {statistics.mode(drivers)}"
    return cause


def _lags(
    speeds: Sequence[Speed], levels: Sequence[Levels], reference: Mapping[Series, float]
) -> dict[int, Lag]:
    if len(levels) < (1 if reference else 2):
        return {}
    layouts = [one.series for one in levels]
    series, table = stack(layouts, [one.values for one in levels])
    judged = np.where(stack(layouts, [one.settled for one in levels])[1] == 1, table, np.nan)
    scopes = scopes_of(series)

    gaps = _largest_sizes(scopes, np.where(np.isnan(judged), np.nan, gaps_to_twins(table)))
    counts = columns.filled(table) - 1
    twins = columns.means(np.where(np.isnan(gaps), np.nan, counts), scopes.members)
    lags = _outliers(scopes, table, gaps, twins)
    lonely = ~(twins[:, 0] >= ENOUGH_TWINS)
    if not reference or not lonely.any():
        return lags

    # Transfers differ from host to host, so they count only where the link is known to be narrow.
    sound_link = [not causes.link_fault(speed.conditions, UNKNOWN_CONDITIONS) for speed in speeds]
    judged[np.outer(sound_link, [one.workload in TRANSFERS for one in series]) | ~lonely[:, None]] = np.nan
    gaps = _largest_sizes(scopes, judged - np.array([reference.get(one, np.nan) for one in series]))
    return _outliers(scopes, table, gaps, None) | lags


def _largest_sizes(scopes: Scopes, gaps: Floats) -> Floats:
    kept = ~np.isnan(gaps)
    for ladder in scopes.ladders:
        if len(ladder) > TELLING_SIZES:
            kept[:, ladder] &= np.cumsum(kept[:, ladder], axis=1) <= TELLING_SIZES
    return np.where(kept, gaps, np.nan)


def _least_gaps(twins: Floats, indices: Floats) -> Floats:
    """The gap that healthy devices seldom show: wider with few twins, and where this card's vary a lot."""
    # Slow devices are what we look for, so the spread comes from the faster half, less its own uncertainty.
    spread = columns.quantile(indices, 0.84) - columns.quantile(indices)
    spread *= 1 - 1.8 / np.sqrt(np.maximum(columns.filled(indices), 1))
    of_a_gap = np.fmax(spread, HEALTHY_SPREAD) * np.sqrt(1 + 1.2 / twins)
    return np.asarray(np.maximum(DEVIATIONS * of_a_gap, LEAST_GAP))


def _outliers(scopes: Scopes, table: Floats, gaps: Floats, twins: Floats | None) -> dict[int, Lag]:
    """`twins` counts those behind each gap, by device and scope. Without it the gaps are to the reference."""
    indices = columns.means(gaps, scopes.members)
    least = REFERENCE_GAP if twins is None else _least_gaps(twins, indices)
    slow = indices <= -np.maximum(least, scopes.least_effects)
    if not slow.any():
        return {}
    # Among many scopes some lag by chance. Part of a device is slow only if it stands out from the rest.
    contrasts = indices - columns.means(gaps, 1 - scopes.members)
    sizes = np.abs(contrasts[~np.isnan(contrasts)])
    usual = 1.48 * float(np.median(sizes)) if len(sizes) else 0
    slow &= ~(contrasts > -max(4 * usual, 0.04)) | (indices <= -1.5 * least)

    lags = {}
    for place in np.flatnonzero(slow.any(axis=1)).tolist():
        seen = np.flatnonzero(slow[place]).tolist()
        effect = explain(
            scopes.series, [(scopes.scopes[index], float(indices[place, index])) for index in seen]
        )
        named = [index for index in seen if scopes.scopes[index].name in effect.names]
        expected = table[place] - gaps[place]
        everyone = columns.means(table - expected, scopes.members[:, named].max(axis=1, keepdims=True))[:, 0]
        count = 0 if twins is None else round(twins[place, named[0]])
        lags[place] = Lag(effect._replace(log_ratio=float(everyone[place])), count, everyone)
    return lags
