"""The change-point code by itself, on tables of log rates."""

import math
from datetime import UTC, datetime, timedelta
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuboard.figures import Series
from gpuboard.findings.changepoints import partition
from gpuboard.findings.changepoints.events import find_steps
from gpuboard.findings.changepoints.noise import estimate_noise
from gpuboard.findings.rate_history import rate_history
from gpuboard.store.run_features import RunFeatures, RunRef

START = datetime(2027, 1, 1, tzinfo=UTC)
NOISE = 0.01


def history(drivers=None, **speeds):
    """A daily run for each of a workload's speeds. None is a disturbed result."""
    series = tuple(Series(workload, 1, "fp32", 2048, "cuda", "test", "measured") for workload in speeds)
    runs = []
    for row, rates in enumerate(zip(*speeds.values(), strict=True)):
        ref = RunRef(row, UUID(int=row), START + timedelta(days=row))
        versions = {"driver": drivers[row] if drivers else "1"}
        runs.append(RunFeatures(ref, versions, series, [rate and 25 + math.log(rate) for rate in rates]))
    return rate_history(runs)


def steps(**speeds):
    return {step.row: round(math.exp(step.effect.log_ratio), 2) for step in find_steps(history(**speeds))}


def cost(values, levels, penalty):
    misses = (np.array(values) - levels) / NOISE
    caps = np.where(misses < 0, partition.SLOW_RUN_COST, partition.FAST_RUN_COST)
    return np.minimum(misses**2 / 2, caps).sum() + penalty * np.count_nonzero(np.diff(levels))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from([-0.2, -0.03, 0, 0.01]), min_size=2, max_size=5), st.floats(0.5, 10))
def test_no_partition_is_cheaper_than_the_one_found(values, penalty):
    table = np.array(values, dtype=float)[:, None]
    found = partition.levels(table, np.array([NOISE]), np.full(table.shape, penalty)).ravel()
    every_partition = np.stack(np.meshgrid(*[sorted(set(values))] * len(values)), -1).reshape(-1, len(values))
    cheapest = min(cost(values, levels, penalty) for levels in every_partition)
    assert cost(values, found, penalty) == pytest.approx(cheapest, abs=0.01)


def test_a_step_has_good_odds_and_noise_has_not():
    before, after = np.random.default_rng(1).normal(0, NOISE, (2, 10))
    assert partition.log_odds(before, after - 0.05, NOISE) > 10
    assert partition.log_odds(before, after, NOISE) < 2


@pytest.mark.parametrize("noise", [0.005, 0.01, 0.04])
def test_the_noise_is_estimated_despite_a_step(noise):
    table = np.random.default_rng(1).normal(0, noise, (300, 20))
    table[150:] -= 0.5
    assert np.median(estimate_noise(table, prior=0.01)) == pytest.approx(noise, rel=0.1)


@pytest.mark.parametrize(
    ("speeds", "expected"),
    [
        pytest.param([1] * 10, {}, id="flat"),
        pytest.param([1] * 8 + [0.98] * 8, {}, id="too small"),
        pytest.param([1] * 8 + [0.7] * 2, {}, id="two slow runs"),
        pytest.param([1] * 5 + [0.9] * 3, {5: 0.9}, id="fall"),
        pytest.param([1] * 5 + [1.1] * 3, {5: 1.1}, id="rise"),
        pytest.param([1, 1, 0.6, 1, 1, 1, 0.9, 0.9, 0.5, 0.9, 0.9], {6: 0.9}, id="among one-offs"),
        pytest.param([1] * 5 + [0.9] * 5 + [0.72] * 5, {5: 0.9, 10: 0.8}, id="two falls"),
        pytest.param([1] * 5 + [0.8] * 5 + [1] * 5, {}, id="undone"),
        pytest.param([1] * 5 + [0.8] * 5 + [0.9] * 5, {5: 0.9}, id="partly undone"),
    ],
)
def test_the_steps_still_in_force_are_found_with_their_place_and_size(speeds, expected):
    assert steps(gemm=speeds) == expected


def test_a_gain_is_no_step_once_the_device_is_slower_than_ever():
    assert steps(gemm=[0.9] * 5 + [1] * 5 + [0.7] * 5) == {10: 0.7}


def test_gaps_do_not_move_a_step():
    assert steps(gemm=[1, None, 1, 1, 1, None, 0.9, 0.9, None, 0.9], fft=[1] * 10) == {6: 0.9}


def test_a_step_names_its_cases_and_its_upgrade():
    drivers = ["1"] * 5 + ["2"] * 4
    [step] = find_steps(history(drivers, gemm=[1] * 9, pi=[1] * 9, fft=[1] * 5 + [0.8] * 4))
    assert step.effect.names == ("FFT",)
    assert [(upgrade.old, upgrade.new) for upgrade in step.upgrades] == [("1", "2")]
    assert (step.before.seq, step.after.seq) == (4, 5)


def test_a_new_choice_of_cases_is_no_step():
    assert steps(gemm=[1] * 6 + [None] * 6, fft=[None] * 6 + [0.1] * 6) == {}
