from datetime import UTC, datetime, timedelta

import pytest

from gpuboard.views.fleet import FleetQuery, view_fleet
from tests.dashboard.labs import three_cards
from tests.support.runs import lab_of, make_result, make_run, store_runs


@pytest.fixture
def lab(service):
    store_runs(service.store, three_cards())
    return service


def test_a_card_shows_its_devices_slowest_first_around_their_median(lab):
    view = lab.get("/cards/geforce-gtx-960m")
    assert [point["machine"] for point in view["devices"]] == ["lab-2", "lab-3", "lab-4"]
    assert view["case"]["rate"] == view["devices"][1]["rate"]
    assert {"geforce-gtx-580", "geforce-gtx-960m"} <= {row["card"] for row in view["nearby"]}


def test_a_gt_720_with_two_sms_ranks_as_a_variant(service):
    service.post(make_run("GeForce GT 720", 2, memory_bytes=2**30, results=[make_result(rate=5e11)]))
    view = service.get("/cards/geforce-gt-720-2sm")
    assert view["card"]["name"] == "GeForce GT 720 (2 SMs)"
    assert view["figures"][0]["share_of_ceiling"] == pytest.approx(0.673, abs=1e-3)
    assert view["devices"][0]["memory_bytes"] == 2**30
    assert "geforce-gt-720" in [variant["slug"] for variant in view["variants"]]
    assert service.get("/cards/geforce-gt-720")["devices"] == []


def test_an_unknown_card_works_fully(service):
    service.post(make_run("Quadro X1", 8, compute_capability="6.1", clock_mhz=1000))
    view = service.get("/cards/quadro-x1-8sm")
    assert view["figures"][0]["share_of_ceiling"] == pytest.approx(1e12 / (8 * 256 * 1e9))
    assert not view["card"]["listed"]
    assert service.get("/compare", card=["quadro-x1-8sm", "l4"])["cases"][0]["entries"][0]["figure"]


def test_a_wrong_answer_at_another_size_shows_beside_the_devices_figure(service):
    service.post(
        make_run(results=[make_result(), make_result(size=4096, status="wrong", reason="3 elements")])
    )
    assert service.get("/cards/geforce-gtx-960m")["devices"][0]["gap"] == "wrong: 3 elements"
    assert service.get("/fleet/lab-07")["figures"][0]["gap"] == "wrong: 3 elements"
    assert service.get("/fleet/lab-07")["summary"].endswith("gave a wrong answer at GEMM in fp32.")


def test_a_run_opens_at_its_wrong_answer(service):
    run = make_run(results=[make_result(), make_result(size=4096, status="wrong", reason="3 elements")])
    service.post(run)
    assert "<p>3 elements</p>" in service.client.get(f"/runs/{run['id']}").text


def test_a_card_counts_only_the_labs_devices_and_says_which_is_unreachable(service):
    imported = make_result(backend="other", implementation="MATLAB", checked=False)
    service.post(
        make_run(), make_run(results=[], unreachable="no driver"), make_run(machine="a", results=[imported])
    )
    devices = service.get("/cards/geforce-gtx-960m")["devices"]
    assert [(one["origin"], one["unreachable"]) for one in devices] == [
        ("measured", "no driver"),
        ("imported", None),
    ]
    assert "1 device in this lab" in service.client.get("/cards/geforce-gtx-960m").text


def test_history_marks_a_driver_change_and_the_device_stands_against_its_twins(lab):
    view = lab.get("/fleet/id-lab-2")
    points, [change] = view["history"]["points"], view["history"]["changes"]
    assert (change["at"], change["what"]) == (points[3]["at"], ["driver 570.1 → 580.9"])
    assert view["summary"].endswith("11% below the median of its 2 twins.")
    assert lab.get("/fleet/lab-2", backend="opencl", size=256)["history"]["size"] == 256


def test_history_marks_a_changed_library_but_not_one_that_was_merely_unused(service):
    for software in ({"cupy": "13.6"}, {"cupy": "13.6", "scipy": "1.16"}, {"cupy": "14.0"}):
        service.post(make_run(software=software))
    assert [change["what"] for change in service.get("/fleet/lab-07")["history"]["changes"]] == [
        ["cupy 13.6 → 14.0"]
    ]


def test_a_swapped_card_leaves_the_fleet_and_keeps_its_history(service):
    slot = {"pci_address": "0000:01:00.0"}
    service.post(make_run(**slot), make_run("GeForce GTX 580", 16, **slot))
    assert [gpu["card"] for gpu in service.get("/fleet")["items"][0]["gpus"]] == ["geforce-gtx-580"]
    devices = service.get("/fleet/lab-07")["devices"]
    assert [(device["card"], device["replaced"]) for device in devices] == [
        ("geforce-gtx-580", False),
        ("geforce-gtx-960m", True),
    ]


def test_the_fleet_names_the_machine_that_has_been_quiet_longest():
    lab = lab_of(make_run(machine="first"), make_run(machine="second"))
    now = datetime.now(UTC)
    assert (
        view_fleet(lab, FleetQuery(), now, {}, ()).summary
        == "2 machines hold 2 GPUs. All have reported in the last week."
    )
    assert view_fleet(lab, FleetQuery(), now + timedelta(days=9), {}, ()).summary.endswith(
        "Nothing has come from first for 9 days, and 1 more for over a week."
    )


def test_the_fleet_is_searched_by_name_card_or_driver(lab):
    assert [machine["name"] for machine in lab.get("/fleet", q="960m 580.95")["items"]] == ["lab-3", "lab-4"]


@pytest.mark.parametrize(
    ("second", "sentence"),
    [
        ({}, "showed no corruption in 2 checks."),
        ({"status": "skipped"}, "showed no corruption in 1 check; 1 skipped."),
        ({"status": "wrong"}, "completed 1 of 2 cases; 1 gave a wrong answer."),
    ],
)
def test_a_check_says_whether_it_found_corruption(service, second, sentence):
    run = make_run(results=[make_result("check-copy"), make_result("check-gemm", **second)])
    service.post(run)
    assert sentence in service.client.get(f"/runs/{run['id']}").text


def test_imported_timings_under_a_machines_name_do_not_hide_it(service):
    service.post(make_run())
    timings = (
        "card,workload,precision,size,implementation,seconds,machine\nL4,gemm,fp32,2048,MATLAB,0.01,lab-07"
    )
    service.client.post("/api/v1/imports", content=timings).raise_for_status()
    assert service.get("/fleet/lab-07")["id"] == "id-lab-07"
