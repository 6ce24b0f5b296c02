from datetime import timedelta

import pytest

from tests.findings.labs import acknowledge, daily, found, only, twins
from tests.support.runs import make_result

DROP = [1] * 5 + [0.9] * 3
UPGRADE = ["570.1"] * 5 + ["580.95"] * 3
EVERYTHING = {"cuda": 0.9, "opencl": 0.9}


def test_one_driver_on_many_machines_and_cases_is_one_finding(service):
    upgraded = [daily(f"lab-{n}", [{}] * 5 + [EVERYTHING] * 3, until=n, driver=UPGRADE) for n in range(3)]
    finding = only(found(service, twins(4, {}, driver="570.1"), *upgraded), "change")
    assert finding["machines"] == ["lab-0", "lab-1", "lab-2"]
    assert finding["effect"] == pytest.approx(-0.1, abs=0.005)
    assert finding["summary"].startswith(
        "3 GeForce GTX 960M devices in lab-0, lab-1 and lab-2 have been 10% slower since"
    )
    assert "since the driver went from 570.1 to 580.95, between " in finding["summary"]
    for trace in finding["evidence"]["traces"]:
        assert trace["values"] == pytest.approx([100] * 5 + [90] * 3, abs=0.5)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"software": [{"cupy": v, "numpy": "2"} for v in UPGRADE]},
            "since CuPy went from 570.1 to 580.95, on ",
        ),
        ({"software": [{"gpuagent": v} for v in UPGRADE]}, "since gpuagent went from 570.1 to 580.95, on "),
        ({"os": UPGRADE}, "since the OS went from 570.1 to 580.95, on "),
        ({"driver": ["1"] * 2 + ["2"] * 6}, "with no change of version."),
        ({"power_limit_watts": [75] * 5 + [60] * 3}, "likely cause: a power cap of 60 W instead of 75 W."),
    ],
)
def test_it_names_what_changed_then(service, fields, words):
    assert words in only(found(service, daily("a", DROP, **fields)), "change")["summary"]


def test_only_the_upgrade_that_the_machines_share_is_blamed(service):
    finding = only(
        found(service, daily("a", DROP, driver=UPGRADE, os=UPGRADE), daily("b", DROP, driver=UPGRADE)),
        "change",
    )
    assert "OS" not in finding["summary"]


def test_different_causes_are_different_findings(service):
    findings = found(
        service, daily("a", DROP, driver=UPGRADE), daily("b", DROP, os=UPGRADE), daily("c", DROP)
    )
    assert sorted(finding["machines"] for finding in findings) == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize("speeds", [[1, 1, 1, 1, 0.9, 0.9, 0.9, 0.9], [1, 1, 1, 1, 1, 0.7, 1.1, 1.1]])
def test_a_bad_run_beside_the_upgrade_does_not_hide_it(service, speeds):
    assert "580.95" in only(found(service, daily("a", speeds, driver=UPGRADE)), "change")["summary"]


@pytest.mark.parametrize("factor", [0.2, 0.95, 0.965, 1.035, 1.05, 3])
def test_steps_of_three_percent_or_more_count_in_either_direction(service, factor):
    finding = only(found(service, daily("a", [1] * 5 + [factor] * 3)), "change")
    assert finding["effect"] == pytest.approx(factor - 1, abs=0.005 * factor)


@pytest.mark.parametrize(
    "speeds",
    [
        [1] * 7 + [0.5],
        [1] * 7 + [1.5],
        [1] * 6 + [0.8] * 2,
        [1] * 4 + [0.8] * 2 + [1] * 4,
        [0.8] * 2 + [1] * 6,
        [1] * 10 + [0.98] * 10,
        [1, 0.9] * 6,
        [1] * 5 + [0.9] * 6 + [1] * 3,
    ],
)
def test_bad_runs_small_steps_and_steps_undone_are_no_change(service, speeds):
    assert found(service, daily("a", speeds)) == []


@pytest.mark.parametrize(
    ("after", "where"),
    [({"fft": 0.8}, "FFT"), ({"fp64": 0.8}, "fp64"), ({"opencl": 0.8}, "OpenCL")],
)
def test_a_step_in_part_of_a_device_is_named_at_its_full_size(service, after, where):
    assert (
        f"has been 20% slower on {where} since "
        in only(found(service, daily("a", [{}] * 5 + [after] * 3)), "change")["summary"]
    )


def test_a_step_at_one_size_is_found(service):
    def results(factor):
        return [make_result(size=2**n, rate=1e11 * (factor if n == 11 else 1)) for n in range(8, 14)]

    summary = only(found(service, daily("a", [results(1)] * 5 + [results(0.88)] * 3)), "change")["summary"]
    assert "12% slower on GEMM (fp32, N = 2048, CUDA)" in summary


def test_an_upgrade_that_helps_and_harms_is_one_finding(service):
    runs = daily("a", [{}] * 5 + [{"gemm": 0.8, "fft": 1.2}] * 3, driver=UPGRADE)
    assert "20% slower on GEMM, and 20% faster on FFT" in only(found(service, runs), "change")["summary"]


def test_quick_runs_among_full_ones_are_no_change(service):
    quick = [make_result("gemm", rate=1e10)]
    assert found(service, daily("a", [{"fft": 0.1}] * 5 + [quick] * 5 + [{"fft": 0.1}])) == []


def test_a_rollback_clears_it_but_an_upgrade_that_loses_a_gain_does_not(service):
    speeds = [1] * 5 + [1.2] * 5 + [1] * 3
    rolled_back = daily("a", speeds, driver=["1"] * 5 + ["2"] * 5 + ["1"] * 3)
    assert found(service, rolled_back) == []
    finding = only(found(service, daily("b", speeds, driver=["1"] * 5 + ["2"] * 5 + ["3"] * 3)), "change")
    assert "slower on GEMM since the driver went from 2 to 3" in finding["summary"]


@pytest.mark.parametrize("recovered", [0.92, 1.1])
def test_after_a_partial_or_greater_recovery_the_net_change_is_left(service, recovered):
    finding = only(found(service, daily("a", [1] * 5 + [0.8] * 4 + [recovered] * 4)), "change")
    assert finding["effect"] == pytest.approx(recovered - 1, abs=0.005)


def test_a_faster_driver_does_not_make_the_other_twins_slow(service):
    upgraded = [daily(f"lab-{n}", [1] * 5 + [1.2] * 3, driver=UPGRADE) for n in range(3)]
    only(found(service, twins(2, driver="570.1"), *upgraded), "change")


def test_hourly_runs_do_not_push_a_change_out_of_sight(service):
    runs = daily("a", [1] * 100 + [0.9] * 300, every=timedelta(hours=1), driver=["1"] * 100 + ["2"] * 300)
    acknowledge(service, only(found(service, runs[:105], kind="change"), "change"))
    assert found(service, runs[105:]) == []
    assert "from 1 to 2" in only(found(service, acknowledged=True), "change")["summary"]


@pytest.mark.parametrize(
    "new", [{"device": "slot", "name": "GeForce GTX 580", "sm_count": 16}, {"device": "new"}]
)
def test_a_swapped_card_starts_a_new_history(service, new):
    assert found(service, daily("a", DROP, until=5, device="slot"), daily("a", [0.5] * 5, **new)) == []


def test_another_version_of_a_workload_is_no_change(service):
    assert found(service, daily("a", DROP, extra=[{"version": 1}] * 5 + [{"version": 2}] * 3)) == []


def test_a_workload_of_the_users_own_is_watched(service):
    runs = daily("a", DROP, extra={"workload": "mine@0123456789ab"})
    assert "slower on mine (012345)" in only(found(service, runs), "change")["summary"]


def test_an_acknowledged_upgrade_stays_so_while_it_is_rolled_out(service):
    acknowledge(service, only(found(service, daily("a", DROP, driver=UPGRADE)), "change"))
    assert found(service, daily("b", DROP, driver=UPGRADE)) == []


def test_a_further_drop_opens_an_acknowledged_change_again(service):
    runs = daily("a", DROP + [0.81] * 3)
    acknowledge(service, only(found(service, runs[:8]), "change"))
    assert "19% slower" in only(found(service, runs[8:]), "change")["summary"]


def test_a_recovery_is_seen_while_a_workload_crashes(service):
    """The usual rate of the workload that stops is its slow one, and that of the other is not."""
    both = [[make_result(name, rate=1e11 * speed) for name in ("gemm", "fft")] for speed in (1, 0.6, 0.88)]
    crashing = [make_result(rate=1e11), make_result("fft", status="failed")]
    runs = daily("a", [both[0]] * 4 + [both[1]] * 12 + [both[2]] * 6 + [crashing] * 5)
    only(found(service, runs), "failing")
    # Nor does the last rate of the crashing one make it a slow twin.
    only(found(service, twins(3, both[0])), "failing")
