"""How much a series varies from run to run, whether or not it steps."""

import numpy as np

from gpuboard.figures import columns
from gpuboard.figures.columns import Floats

PRIOR_WEIGHT = 12.0  # In differences.
# A step makes one large difference and a one-off two, which in a short column is nearly half of them.
_LARGE_DIFFERENCES = 3
_QUANTILE = 0.4
_QUANTILE_OF_UNIT_NOISE = 0.742  # That quantile of |x - y| for unit normals.
_LEAST_SHARE_OF_PRIOR = 0.25


def estimate_noise(table: Floats, prior: float, prior_weight: float = PRIOR_WEIGHT) -> Floats:
    """Each column's standard deviation, from successive differences so that steps do not count.

    A few differences say little, so the estimate for a short column stays near `prior`.
    """
    differences = np.abs(np.diff(columns.closed_up(table), axis=0))
    count = columns.filled(differences)
    rank = (_QUANTILE * np.maximum(count - _LARGE_DIFFERENCES, 0)).astype(np.intp)
    estimate = columns.pick(np.sort(differences, axis=0), rank) / _QUANTILE_OF_UNIT_NOISE
    ratio = np.minimum(np.fmax(estimate / prior, _LEAST_SHARE_OF_PRIOR), 1 + count / prior_weight)
    return np.asarray(prior * ratio ** (count / (count + prior_weight)))
