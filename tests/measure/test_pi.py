import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuagent.workloads.pi import Pi
from gpuagent.workloads.pi_reference import (
    MAX_POINTS,
    SEED,
    TABLE_STEP,
    TABULATED,
    _kernel_points,
    count_hits,
    expected_hits,
    philox,
)
from tests.measure.cases import check_once


@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    points=st.integers(1, 600_000),
    seed=st.integers(0, 2**32 - 1),
    precision=st.sampled_from(HEADLINE_PRECISIONS),
)
def test_every_backend_counts_what_the_reference_counts(context, points, seed, precision):
    assert check_once(context, Pi(seed), precision, points).error == 0


@pytest.mark.parametrize("precision", HEADLINE_PRECISIONS)
def test_a_size_between_tabulated_ones_is_checked_exactly(context, precision):
    assert check_once(context, Pi(), precision, 2 * TABLE_STEP + 12_345).error == 0


@pytest.mark.parametrize("precision", HEADLINE_PRECISIONS)
@pytest.mark.parametrize("generator", ["kernel", "numpy"])
def test_the_shipped_counts_are_the_references_and_near_pi(generator, precision):
    totals = [expected_hits(generator, precision, points, SEED) for points in TABULATED]
    assert totals[1] == count_hits(generator, precision, 0, 2**20, SEED)
    assert totals[-1] - totals[-2] == count_hits(generator, precision, *TABULATED[-2:], SEED)
    share = math.pi / 4
    scores = (np.diff(totals[2:]) - TABLE_STEP * share) / math.sqrt(TABLE_STEP * share * (1 - share))
    assert abs(totals[-1] - MAX_POINTS * share) < 4 * math.sqrt(MAX_POINTS * share * (1 - share))
    assert scores.std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("real", "bits"), [(np.float32, 23), (np.float64, 52)])
def test_coordinates_that_share_draws_share_no_bits(real, bits):
    streams = 2**14
    points = _kernel_points(real, 0, streams * 1024, SEED)
    words = (np.array([*next(points), *next(points)]) * 2.0**bits // 1).astype(np.int64)
    signs = np.concatenate([words >> bit & 1 for bit in range(bits)]) * 2.0 - 1
    correlations = signs @ signs.T / streams - np.eye(4 * bits)
    assert np.abs(correlations).max() < 5.5 / math.sqrt(streams)


def test_philox_gives_its_authors_known_answer():
    # The all-zero vector of Random123 (D. E. Shaw Research).
    words = philox([np.zeros(1, np.uint64)] * 4, (0, 0))
    assert [int(word[0]) for word in words] == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
