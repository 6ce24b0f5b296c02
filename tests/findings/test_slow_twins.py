import json

import pytest

from gpuagent import report
from gpuboard import catalog
from gpuboard.store import reference
from tests.findings.labs import acknowledge, daily, found, only, twins
from tests.support.runs import make_result


def test_a_device_that_has_always_been_slow_is_one_finding(service):
    finding = only(
        found(service, twins(4, {}), daily("sick", [{"cuda": 0.88, "opencl": 0.88}] * 5)), "slow_twin"
    )
    assert finding["summary"] == "The GeForce GTX 960M in sick is 12% slower than its 4 twins."
    assert finding["machines"] == ["sick"]
    assert finding["effect"] == pytest.approx(-0.12, abs=0.005)
    points = {point["name"]: point["value"] for point in finding["evidence"]["points"]}
    assert points == pytest.approx({"sick": 88} | {f"twin-{n}": 100 for n in range(4)}, abs=0.5)


@pytest.mark.parametrize(
    "speeds", [[0.8], [0.8, 0.8], [1, 1, 1, 1, 0.5], [1, 0.7, 1, 0.8, 0.6], [0.96] * 5, [1.3] * 5]
)
def test_bad_runs_ordinary_spread_and_a_fast_device_are_no_fault(service, speeds):
    assert found(service, twins(4), daily("other", speeds)) == []


@pytest.mark.parametrize(
    ("slow", "where"),
    [({"fp64": 0.8}, "fp64"), ({"opencl": 0.8}, "OpenCL"), ({"fft": 0.8, "gemm": 0.8}, "FFT and GEMM")],
)
def test_a_fault_in_part_of_a_device_is_named_at_its_full_size(service, slow, where):
    finding = only(found(service, twins(4, {}), daily("sick", [slow] * 5)), "slow_twin")
    assert finding["summary"].endswith(f"20% slower than its 4 twins on {where}.")


def test_two_slow_devices_among_five_are_both_found(service):
    findings = found(service, twins(3), daily("a", [0.85] * 5), daily("b", [0.85] * 5))
    assert sorted(finding["machines"] for finding in findings) == [["a"], ["b"]]


def test_the_slower_of_a_pair_is_found(service):
    finding = only(found(service, twins(1), daily("sick", [0.85] * 3)), "slow_twin")
    assert "than its twin on GEMM." in finding["summary"]
    assert [point["value"] for point in finding["evidence"]["points"]] == pytest.approx([100, 85], abs=0.5)


def test_cards_in_one_machine_are_told_apart(service):
    runs = [
        daily("box", [s] * 3, device=f"gpu{n}", pci_address=f"0000:0{n}:00.0")
        for n, s in enumerate((1, 1, 0.8))
    ]
    assert "in box (0000:02:00.0) is" in only(found(service, *runs), "slow_twin")["summary"]


def test_another_variant_is_no_twin(service):
    assert found(service, twins(4), daily("cut-down", [0.8] * 5, sm_count=4)) == []


def telemetry(**readings):
    return {"extra": {"telemetry": readings}}


@pytest.mark.parametrize(
    ("healthy", "sick", "cause"),
    [
        ({"power_limit_watts": 75}, {"power_limit_watts": 50}, "a power cap of 50 W instead of 75 W"),
        (
            {},
            {"power_limit_watts": 50, "default_power_limit_watts": 75},
            "a power cap of 50 W instead of 75 W",
        ),
        ({}, telemetry(throttle=["thermal"], temperature_c=91), "heat, as the card throttles at 91 °C"),
        (telemetry(clock_mhz=1100), telemetry(clock_mhz=900), "a clock of 900 MHz instead of 1100 MHz"),
        ({}, {"driver": "570.1"}, "driver 570.1 instead of 580.95"),
        (telemetry(throttle=["power_cap"]), telemetry(throttle=["power_cap"]), None),
        (telemetry(pcie_width=16), telemetry(pcie_width=4), None),
    ],
)
def test_the_likely_cause_comes_from_telemetry(service, healthy, sick, cause):
    finding = only(found(service, twins(3, **healthy), daily("sick", [0.8] * 3, **sick)), "slow_twin")
    assert finding["cause"] == cause
    assert (cause or "twins") in finding["summary"]


def test_a_narrow_link_explains_slow_transfers(service):
    sick = daily("sick", [{"upload": 0.25}] * 3, **telemetry(pcie_width=4))
    summary = only(found(service, twins(3, {}, **telemetry(pcie_width=16)), sick), "slow_twin")["summary"]
    assert summary.endswith(
        "75% slower than its 3 twins on Upload; likely cause: a narrow PCIe link, x4 instead of x16."
    )


@pytest.mark.parametrize("extra", [{"flags": ["contended"]}, {"checked": False}])
def test_shared_and_imported_results_do_not_count(service, extra):
    assert found(service, twins(4), daily("other", [0.5] * 5, extra=extra)) == []


def test_impossible_rates_do_not_make_a_twin_look_slow(service):
    assert found(service, daily("honest", [1] * 3), daily("impossible", [1000] * 3)) == []


def test_a_repair_clears_the_finding_and_is_no_change(service):
    runs = daily("sick", [0.85] * 5 + [1] * 3)
    only(found(service, twins(4), runs[:5]), "slow_twin")
    assert found(service, runs[5:]) == []


@pytest.fixture
def with_reference(monkeypatch, request):
    """A service whose only reference run is of the synthetic labs' card, at speed 1."""
    run = report.read_run(json.dumps(daily("reference", [{}])[0]))
    monkeypatch.setattr(catalog, "reference_runs", lambda: (run,))
    forget_references()
    yield request.getfixturevalue("service")
    forget_references()


def forget_references():
    reference.reference_runs.cache_clear()
    reference.reference_devices.cache_clear()


def test_a_card_without_twins_is_compared_with_the_reference(with_reference):
    receipt = with_reference.post(*daily("alone", [{"cuda": 0.85, "opencl": 0.85}] * 3))
    assert receipt["standing"] == "This run is 15% slower than the reference run of the GeForce GTX 960M."
    finding = only(found(with_reference), "slow_twin")
    assert finding["summary"] == "The GeForce GTX 960M in alone is 15% slower than the reference run."
    assert [point["origin"] for point in finding["evidence"]["points"]] == ["reference", "measured"]


@pytest.mark.parametrize("speed", [{"cuda": 0.93, "opencl": 0.93}, {"upload": 0.5}])
def test_ordinary_spread_and_another_hosts_transfers_are_no_fault(with_reference, speed):
    assert found(with_reference, daily("alone", [speed] * 3)) == []


def test_a_narrow_link_is_found_without_twins(with_reference):
    runs = daily("alone", [{"upload": 0.25}] * 3, pcie_max_width=16, **telemetry(pcie_width=4))
    assert only(found(with_reference, runs), "slow_twin")["cause"] == "a narrow PCIe link, x4 instead of x16"


def test_enough_twins_outweigh_the_reference(with_reference):
    assert found(with_reference, twins(3, {"cuda": 0.8, "opencl": 0.8})) == []


def test_a_repaired_twin_that_falls_again_is_one_change(service):
    runs = daily("a", [0.7] * 6 + [1] * 6 + [0.88] * 6, driver=["1"] * 12 + ["2"] * 6)
    assert only(found(service, twins(4), runs), "change")["effect"] == pytest.approx(-0.12, abs=0.005)


def test_a_relapse_is_open_though_a_twin_has_run_a_larger_size(service):
    larger = daily("twin-0", [[make_result(size=4096)]], until=0.5)
    runs = daily("a", [0.7] * 5 + [1] * 5 + [0.7] * 5)
    acknowledge(service, only(found(service, twins(3), larger, runs[:5], kind="slow_twin"), "slow_twin"))
    only(found(service, runs[5:]), "slow_twin")


@pytest.mark.parametrize("last_rates", [[0.88] * 5, [0.88] * 5 + [1]])
def test_the_old_rates_of_a_case_that_crashes_are_not_held_against_its_twins(service, last_rates):
    crashes = [[make_result(status="failed")]] * 3
    only(found(service, twins(4), daily("sick", [*last_rates, *crashes])), "failing")


def test_a_card_that_crashes_in_one_case_is_still_slow_in_another(service):
    slow = [make_result(rate=0.8e11), make_result("fft", rate=1e10)]
    crashing = [slow[0], make_result("fft", status="failed")]
    findings = found(service, twins(4), daily("sick", [slow] * 5 + [crashing] * 2))
    assert sorted(finding["kind"] for finding in findings) == ["failing", "slow_twin"]
