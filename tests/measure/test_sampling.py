import random
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuagent.backends import KernelError, UnsupportedError
from gpuagent.report import MAX_SAMPLES
from gpuagent.timing.stopping import (
    FEWEST_FOR_FORECAST,
    FEWEST_FOR_STEADY,
    FEWEST_SAMPLES,
    SETTLING_TIME,
    StoppingRule,
)
from gpuagent.timing.tuning import Tuner

CANDIDATES = [{"tile": 128}, {"tile": 64}, {"tile": 32}]


def sample_until_done(seconds, noise, time_limit=0.25, shortest=0):
    rule, generator = StoppingRule(time_limit, shortest), random.Random(1)
    while not rule.done:
        rule.add(seconds * generator.lognormvariate(0, noise), seconds)
    return rule


def test_steady_samples_end_a_burst_early():
    rule = sample_until_done(1e-3, 0.0005)
    assert (len(rule.samples), rule.noisy) == (FEWEST_FOR_STEADY, False)


def test_more_noise_takes_more_samples():
    assert FEWEST_FOR_STEADY < len(sample_until_done(1e-3, 0.008).samples) < MAX_SAMPLES


def test_samples_that_never_settle_are_kept_and_flagged():
    rule = sample_until_done(1e-4, 0.5)
    assert (len(rule.samples), rule.noisy) == (MAX_SAMPLES, True)


def test_the_time_limit_ends_a_burst_that_does_not_settle():
    assert len(sample_until_done(2**-7, 0.5, time_limit=2**-3).samples) == 16


def test_steady_samples_do_not_end_a_burst_before_its_shortest_time():
    assert len(sample_until_done(2**-10, 0, shortest=2**-4).samples) == 64


def test_a_slow_call_is_still_sampled_more_than_once():
    assert len(sample_until_done(2, 0.001).samples) == FEWEST_SAMPLES


def timer(*seconds):
    return lambda tuning: seconds[CANDIDATES.index(tuning)]


def test_the_winner_is_kept_until_the_driver_or_source_changes(tmp_path):
    assert Tuner(tmp_path, "card", "580").choose(CANDIDATES, "source", timer(3, 1, 2)) == {"tile": 64}
    assert Tuner(tmp_path, "card", "580").choose(CANDIDATES, "source", timer(3, 2, 1)) == {"tile": 64}
    assert Tuner(tmp_path, "card", "590").choose(CANDIDATES, "source", timer(3, 2, 1)) == {"tile": 32}
    assert Tuner(tmp_path, "card", "580").choose(CANDIDATES, "edited", timer(1, 2, 3)) == {"tile": 128}


def test_a_near_tie_goes_to_the_earlier_candidate(tmp_path):
    assert Tuner(tmp_path).choose(CANDIDATES, "", timer(1, 0.99, 0.98)) == {"tile": 128}


def test_a_damaged_cache_is_raced_again(tmp_path):
    Tuner(tmp_path).choose(CANDIDATES, "", timer(1, 2, 3))
    next(tmp_path.iterdir()).write_bytes(b"\xff{")
    assert Tuner(tmp_path).choose(CANDIDATES, "", timer(3, 2, 1)) == {"tile": 32}


def test_a_candidate_that_does_not_build_is_passed_over(tmp_path):
    def time(tuning):
        if tuning["tile"] > 32:
            raise KernelError("too many registers")
        return 5

    assert Tuner(tmp_path).choose(CANDIDATES, "", time) == {"tile": 32}
    with pytest.raises(KernelError):
        Tuner(tmp_path).choose(CANDIDATES[:2], "", time)
    with pytest.raises(UnsupportedError):
        Tuner(tmp_path).choose([], "", time)


def settle(seconds, noise):
    rule, generator = sample_until_done(seconds, noise, time_limit=0), random.Random(2)
    assert rule.noisy
    while rule.may_settle:
        rule.add(seconds * generator.lognormvariate(0, noise), seconds)
    return rule


def test_further_samples_place_a_jittery_median_within_the_same_bounds():
    rule = settle(0.01, 0.08)
    assert not rule.noisy
    assert statistics.median(rule.samples) == pytest.approx(0.01, rel=0.04)


def test_what_does_not_settle_in_time_stays_noisy():
    rule = settle(2**-3, 0.1)
    assert (len(rule.samples), rule.noisy) == (int(SETTLING_TIME * 2**3), True)


def test_what_is_far_too_noisy_to_settle_in_time_is_given_up_early():
    rule = settle(2**-5, 0.5)
    assert (len(rule.samples), rule.noisy) == (FEWEST_FOR_FORECAST, True)


def test_short_calls_settle_in_more_samples_than_a_result_holds():
    rule = settle(1e-4, 0.5)
    assert not rule.noisy
    assert len(rule.samples) <= MAX_SAMPLES


@given(st.lists(st.floats(1e-6, 1), min_size=1, max_size=2 * MAX_SAMPLES), st.integers(1, 30))
@settings(derandomize=True, deadline=None, max_examples=25)
def test_the_samples_that_are_kept_have_the_median_of_all(values, repeats):
    rule, taken = StoppingRule(0), [value * (1 + turn / 50) for turn in range(repeats) for value in values]
    for sample in taken:
        rule.add(sample, sample)
    assert statistics.median(rule.samples) == pytest.approx(statistics.median(taken))


def test_a_call_too_long_for_eight_samples_gets_no_further_ones():
    assert len(settle(0.4, 0.5).samples) == FEWEST_SAMPLES
