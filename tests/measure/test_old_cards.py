"""The real planner, tuner, pacing and stopwatch on simulated cards and a fake clock."""

import itertools
import math
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuagent.backends import UnsupportedError
from gpuagent.definitions import HEADLINE_PRECISIONS
from gpuagent.devices import LocalDevice
from gpuagent.devices.telemetry import Sensors
from gpuagent.report import Check
from gpuagent.runner.benchmark_suite import BenchmarkSuite
from gpuagent.runner.integrity_suite import VerificationSuite
from gpuagent.runner.workload_info import describe_workload
from gpuagent.timing import pacing, prepared_case
from gpuagent.timing.context import WorkerContext
from gpuagent.timing.integrity.comparer import Comparer
from gpuagent.timing.worker import attempt
from gpuagent.workloads import Call, fft
from gpuagent.workloads.registry import BUILT_IN
from tests.measure.simulated import EFFICIENCY, GT_720, GTX_580, GTX_960M, LINK, Clock, SimulatedCard

# Making inputs and checking answers on an old host, in bytes a second.
HOST_SPEED = 0.5e9


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "perf_counter", clock)

    def spend(array, *_):
        clock.now += array.nbytes / HOST_SPEED
        return Check(method="simulated", error=0, tolerance=0)

    def cufft(backend, source, target):
        flop, precision = (
            5 * math.prod(source.shape) * math.log2(math.prod(source.shape)),
            f"fp{4 * source.dtype.itemsize}",
        )
        return Call(lambda _: backend.queue(flop, 6 * source.nbytes, precision))

    monkeypatch.setattr(prepared_case, "fill_random", spend)
    monkeypatch.setattr(fft, "_bind_cufft", cufft)
    for workload in BUILT_IN.values():
        monkeypatch.setattr(workload, "checker", lambda *_: spend)
        monkeypatch.setattr(workload, "prepare", lambda *_: None)
    return clock


@pytest.fixture
def simulate(clock, tmp_path):
    def run(
        card, workloads=tuple(BUILT_IN), *, timer_error=1.0, fp64=True, allowed=("ok", "skipped"), **options
    ):
        suite = BenchmarkSuite(
            [describe_workload(name, options.get("size")) for name in workloads], **options
        )
        results, longest_queue = {}, 0
        for name in card.backends:
            backend = SimulatedCard(card, name, clock, timer_error)
            backend.limits = replace(backend.limits, fp64=fp64)
            context = WorkerContext(backend, Sensors(LocalDevice(card.facts, {})), tmp_path)
            for result in suite.results(
                card.facts, name, lambda job, context=context: attempt(job, lambda: context)
            ):
                assert result.status in allowed, result.reason
                results[result.workload, result.precision, result.size, name] = result
            longest_queue = max(longest_queue, backend.longest_queue)
        assert longest_queue <= pacing.LAUNCH_LIMIT
        return results

    return run


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("card", [GT_720, GTX_580, GTX_960M], ids=lambda card: card.name)
def test_an_old_card_gets_2048_within_its_limits_and_three_minutes(simulate, clock, card, quick):
    results = simulate(card, quick=quick)
    assert clock.now < 180
    for backend in card.backends:
        for precision in HEADLINE_PRECISIONS:
            assert results["fft", precision, 2048, backend].status == "ok"
            rate = results["gemm", precision, 2048, backend].rate
            assert rate == pytest.approx(card.flops[precision] * EFFICIENCY, rel=0.02)


@pytest.mark.parametrize("size", [2048, 4096], ids=["transfers of its own", "the burst's transfers"])
def test_end_to_end_is_the_call_and_its_three_transfers(simulate, size):
    [result] = simulate(GTX_580, ["gemm"], size=size, precisions=["fp32"]).values()
    transfers = 3 * size**2 * 4 / LINK
    assert result.end_to_end_seconds == pytest.approx(result.median_seconds + transfers, rel=0.01)


def test_what_can_reach_the_power_cap_is_measured_after_what_it_would_slow(simulate):
    measured = [workload for workload, *_ in simulate(GTX_580, ["gemm", "pi", "copy", "fft"], quick=True)]
    assert measured == ["copy", "pi", "pi", "fft", "fft", "gemm", "gemm"]


def test_sizes_out_of_reach_are_skipped_with_the_reason(simulate):
    assert "would take about" in simulate(GT_720, ["gemm"])["gemm", "fp64", 4096, "cuda"].reason
    assert "of the device's memory" in simulate(GTX_580, ["fft"])["fft", "fp32", 8192, "opencl"].reason
    assert (
        "in one allocation" in simulate(GTX_580, ["copy"], size=10500)["copy", "fp32", 10500, "opencl"].reason
    )
    assert (
        simulate(GTX_580, ["pi"], fp64=False)["pi", "fp64", 2**20, "opencl"].reason
        == "the device has no fp64"
    )


def test_a_size_asked_for_is_approached_and_split(simulate):
    results = simulate(GT_720, ["gemm", "fft"], size=4096)
    assert results["gemm", "fp64", 4096, "opencl"].median_seconds > 10
    assert results["fft", "fp64", 4096, "opencl"].median_seconds > pacing.LAUNCH_LIMIT


@pytest.mark.parametrize(
    ("card", "size"), [(GTX_580, 1000), (GTX_580, 3000), (GTX_580, 4000), (GT_720, 4000)]
)
def test_an_old_card_gets_the_fft_sizes_that_people_use(simulate, card, size):
    results = simulate(card, ["fft"], size=size)
    assert [results["fft", precision, size, "opencl"].status for precision in HEADLINE_PRECISIONS] == [
        "ok",
        "ok",
    ]


def test_a_sustained_load_keeps_to_the_watchdog_and_has_a_curve(simulate):
    results = simulate(GTX_960M, ["gemm"], sustain=30, quick=True)
    for result in results.values():
        assert result.sustained.duration == pytest.approx(30, abs=1)
        assert result.sustained.seconds == pytest.approx(result.median_seconds, rel=0.02)
        assert len(result.sustained.curve) > 20


@pytest.mark.parametrize("timer_error", [1 / 42, 42])
def test_a_timer_in_the_wrong_unit_gives_way_to_the_hosts(simulate, timer_error):
    results = simulate(GTX_580, ["gemm"], timer_error=timer_error)
    assert all("host_clock" in result.flags for result in results.values() if result.rate)
    assert results["gemm", "fp32", 2048, "opencl"].rate == pytest.approx(1581e9 * EFFICIENCY, rel=0.02)


def test_a_delay_at_every_fourth_launch_weighs_alike_on_every_burst(simulate, monkeypatch):
    queue, medians = SimulatedCard.queue, []
    for phase in range(4):
        delays = itertools.cycle([10e-6 * (turn == phase) for turn in range(4)])

        def delayed(card, *work, delays=delays, seconds=0, **options):
            queue(card, *work, seconds=seconds + next(delays), **options)

        monkeypatch.setattr(SimulatedCard, "queue", delayed)
        [result] = simulate(GTX_580, ["fft"], size=256, precisions=["fp32"]).values()
        medians.append(result.median_seconds)
    assert max(medians) - min(medians) < 1e-6


def test_a_card_that_gives_wrong_answers_still_keeps_to_the_watchdog(simulate, clock, monkeypatch):
    wrong = Check(method="simulated", error=1, tolerance=0)
    monkeypatch.setattr(BUILT_IN["gemm"], "checker", lambda *_: lambda _: wrong)
    results = simulate(GT_720, ["gemm"], allowed=("wrong", "skipped"))
    assert results["gemm", "fp64", 2048, "opencl"].status == "wrong"
    assert clock.now < 180


def test_without_a_smaller_size_to_go_by_nothing_larger_is_launched(simulate, monkeypatch):
    real_bind = BUILT_IN["gemm"].bind
    monkeypatch.setattr(
        BUILT_IN["gemm"],
        "bind",
        lambda backend, case, *rest: 1 / (case.size - 256) and real_bind(backend, case, *rest),
    )
    results = simulate(GT_720, ["gemm"], allowed=("failed", "skipped"))
    assert "no smaller size ran" in results["gemm", "fp64", 2048, "cuda"].reason


@given(parts=st.integers(1, 5000), seconds=st.floats(0, 100))
def test_launches_cover_every_part_once_and_stay_short(parts, seconds):
    try:
        launches = pacing.split(parts, seconds, GT_720.facts)
    except UnsupportedError:
        assert seconds / parts > pacing.LAUNCH_LIMIT / 2
        return
    assert [part for launch in launches for part in launch] == list(range(parts))
    assert all(len(launch) > 0 and len(launch) * seconds / parts < pacing.LAUNCH_LIMIT for launch in launches)
    assert pacing.split(parts, seconds, GT_720.facts.model_copy(update={"watchdog": False})) == [range(parts)]


@pytest.mark.parametrize("card", [GT_720, GTX_580, GTX_960M], ids=lambda card: card.name)
def test_a_verification_keeps_to_the_watchdog_and_its_minute(clock, tmp_path, monkeypatch, card):
    monkeypatch.setattr(Comparer, "mismatches", lambda _: (0, []))
    backend = SimulatedCard(card, card.backends[0], clock)
    context = WorkerContext(backend, Sensors(LocalDevice(card.facts, {})), tmp_path)
    results = VerificationSuite(60).results(
        card.facts, backend.name, lambda job: attempt(job, lambda: context)
    )
    assert [result.reason for result in results] == [None] * 3
    assert backend.longest_queue <= pacing.LAUNCH_LIMIT
    assert 60 < clock.now < 80
