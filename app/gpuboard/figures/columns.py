"""Statistics down the columns of a table with gaps. NumPy's own nan-functions take ten times as long."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def filled(table: Floats) -> Indices:
    return np.asarray(np.count_nonzero(~np.isnan(table), axis=0))


def quantile(table: Floats, share: float = 0.5) -> Floats:
    """NaN for an empty column."""
    ordered = np.sort(table, axis=0)  # NaN sorts last.
    place = np.maximum(filled(table) - 1, 0) * share
    below = pick(ordered, np.floor(place).astype(np.intp))
    return np.asarray(below + (pick(ordered, np.ceil(place).astype(np.intp)) - below) * (place % 1))


def pick(table: Floats, rows: Indices) -> Floats:
    """One element of each column."""
    return table[rows, np.arange(table.shape[1])]


def closed_up(table: Floats) -> tuple[Floats, Indices]:
    """Each column with its gaps moved to the end, and the row that each element came from."""
    rows = np.argsort(np.isnan(table), axis=0, kind="stable")
    return np.take_along_axis(table, rows, axis=0), rows


def means(table: Floats, weights: Floats) -> Floats:
    """For each row, one mean for each column of `weights`, over the elements that are there."""
    there = ~np.isnan(table)
    # einsum stays on this thread, where a matrix product would wake a pool of BLAS threads.
    totals = np.einsum("rs,sm->rm", np.where(there, table, 0), weights)
    shares = np.einsum("rs,sm->rm", there.astype(np.float64), weights)
    return np.asarray(totals / np.where(shares > 0, shares, np.nan))


def noise(table: Floats, prior: float, prior_weight: float = 12) -> Floats:
    """Each column's standard deviation, from successive differences so that steps do not count.

    A few differences say little, so the estimate for a short column stays near `prior`.
    """
    differences = np.abs(np.diff(closed_up(table)[0], axis=0))
    count = filled(differences)
    # A step makes one large difference and a one-off two, which in a short column is nearly half of them.
    rank = (0.4 * np.maximum(count - 3, 0)).astype(np.intp)
    estimate = pick(np.sort(differences, axis=0), rank) / 0.742  # That quantile of |x - y| for unit normals.
    ratio = np.minimum(np.fmax(estimate / prior, 0.25), 1 + count / prior_weight)
    return np.asarray(prior * ratio ** (count / (count + prior_weight)))
