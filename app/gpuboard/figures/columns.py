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


def closed_up(table: Floats) -> Floats:
    """Each column with its gaps moved to the end."""
    return np.take_along_axis(table, closed_up_rows(table), axis=0)


def closed_up_rows(table: Floats) -> Indices:
    """The row that each element of `closed_up` comes from."""
    return np.argsort(np.isnan(table), axis=0, kind="stable")


def means(table: Floats, weights: Floats) -> Floats:
    """For each row, one mean for each column of `weights`, over the elements that are there."""
    there = ~np.isnan(table)
    # einsum stays on this thread, where a matrix product would wake a pool of BLAS threads.
    totals = np.einsum("rs,sm->rm", np.where(there, table, 0), weights)
    shares = np.einsum("rs,sm->rm", there.astype(np.float64), weights)
    return np.asarray(totals / np.where(shares > 0, shares, np.nan))
