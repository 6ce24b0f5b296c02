"""Cut series into segments of constant level, where any run may be a one-off.

This is optimal partitioning with a capped squared loss (Fearnhead and Rigaill, "Changepoint detection in
the presence of outliers"), solved for all series at once. The cap is lower for a slow run than for a fast
one, because much can slow a run and little can speed it up.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gpuboard.figures import columns
from gpuboard.figures.columns import Floats, Indices

# Costs are negative log likelihoods. A new level must repay its penalty, which one slow run cannot.
SLOW_RUN_COST = 4.0
FAST_RUN_COST = 12.0
_ONE_OFF_DENSITY = 0.15  # Per unit of log rate: about one run in twenty, spread over a third.
_FREAK_DENSITY = 1e-4
# The true noise may be these multiples of its estimate, with a log-normal prior.
_NOISE_FACTORS = np.geomspace(0.4, 5, 10)
_NOISE_PRIOR_WIDTH = 0.4
_LEVEL_QUANTILES = np.array([0.3, 0.5, 0.7])  # The levels tried for the runs on each side of a step.
_MOST_CANDIDATES = 48
_TIE = 1e-3  # Costs this close are equal, whatever float32 makes of them.


def levels(table: Floats, noise: Floats, penalties: Floats) -> Floats:
    """The level of each element. Columns are closed up, and `penalties` prices a cut before each element."""
    candidates = _candidates(table)
    misses = ((table[:, :, None] - candidates) / noise[:, None]).astype(np.float32)
    caps = np.where(misses < 0, np.float32(SLOW_RUN_COST), np.float32(FAST_RUN_COST))
    costs = np.nan_to_num(np.minimum(misses * misses / 2, caps), copy=False)
    return np.asarray(candidates[np.arange(table.shape[1]), _cheapest_path(costs, penalties)])


def log_odds(before: Floats, after: Floats, noise: float) -> float:
    """How much better two levels explain the runs than one does, when the noise is known only roughly."""
    noises = noise * _NOISE_FACTORS[:, None]
    both = np.concatenate((before, after))
    sides = [np.sort(side)[(_LEVEL_QUANTILES * len(side)).astype(np.intp)] for side in (before, after)]
    quantiles = np.concatenate(sides)
    midpoints = (quantiles[1:] + quantiles[:-1]) / 2
    misses = both[:, None, None] - np.concatenate((quantiles, midpoints))  # By run, noise and level.
    densities = np.exp(-0.5 * (misses / noises) ** 2) / (noises * math.sqrt(math.tau))
    fits = np.log(densities + np.where(misses < 0, _ONE_OFF_DENSITY, _FREAK_DENSITY))
    first, second = fits[: len(before)].sum(axis=0), fits[len(before) :].sum(axis=0)
    prior = -0.5 * (np.log(_NOISE_FACTORS) / _NOISE_PRIOR_WIDTH) ** 2
    two_levels = np.logaddexp.reduce(prior + first.max(axis=1) + second.max(axis=1))
    return float(two_levels - np.logaddexp.reduce(prior + (first + second).max(axis=1)))


def _candidates(table: Floats) -> Floats:
    """For each column, values of its own, spread evenly by rank."""
    ordered = np.sort(table, axis=0).T
    last = columns.filled(table) - 1
    ranks = np.outer(last, np.linspace(0, 1, min(_MOST_CANDIDATES, len(table)))).round().astype(np.intp)
    return np.take_along_axis(ordered, ranks, axis=1)


def _cheapest_path(costs: NDArray[np.float32], penalties: Floats) -> Indices:
    """Viterbi's algorithm, backwards, so that a one-off between two levels falls to the later one."""
    length, width, _ = costs.shape
    for row in range(length - 2, -1, -1):
        later = costs[row + 1]
        costs[row] += np.minimum(later, (later.min(axis=1) + penalties[row + 1])[:, None])

    every = np.arange(width)
    best = costs.argmin(axis=2)
    cut_costs = costs.min(axis=2) + penalties - _TIE
    path: Indices = best.copy()
    for row in range(1, length):
        path[row] = np.where(costs[row, every, path[row - 1]] < cut_costs[row], path[row - 1], best[row])
    return path
