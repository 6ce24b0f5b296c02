"""Wrong answers, failing devices and silent machines."""

from datetime import datetime, timedelta

import pytest

from tests.findings.labs import NOW, acknowledge, daily, found, only, twins
from tests.support.runs import make_result, make_run

GOOD = [make_result(), make_result("fft", rate=1e10)]
CRASH = [make_result(), make_result("fft", status="failed", reason="timed out after 60 s")]
WRONG = [make_result(size=size, status="wrong", reason="48 elements differ") for size in (1024, 2048)]
BUSY = [make_result(status="skipped", reason="the card is busy")]
CPU = {"name": "Synthetic CPU", "kind": "cpu"}


def check(status="ok"):
    return [make_result("check-copy", "fp64", 256, status=status)]


def test_a_wrong_answer_stays_until_acknowledged_and_returns_with_the_next(any_service):
    runs = daily("a", [GOOD, WRONG, GOOD, WRONG] + [GOOD] * 100)
    finding = only(found(any_service, runs), "wrong_answer")
    assert "in 2 runs" in finding["summary"]
    assert finding["summary"].endswith("and 1 other case: “48 elements differ”.")
    assert finding["run"] == runs[3]["id"]
    assert sum(finding["evidence"]["traces"][0]["values"]) == 4

    assert acknowledge(any_service, finding, note="Reseated")["acknowledged"]["note"] == "Reseated"
    assert found(any_service) == []
    late = daily("a", [WRONG], until=200)
    assert only(found(any_service, late), "wrong_answer")["id"] == finding["id"]


def test_an_imported_result_is_never_a_wrong_answer(service):
    assert found(service, daily("a", [[make_result(status="wrong", checked=False)]])) == []


def test_a_failed_memory_check_is_a_wrong_answer(service):
    assert "the memory check" in only(found(service, daily("a", [check("wrong")])), "wrong_answer")["summary"]


def test_checks_leave_the_other_findings_as_they_are(service):
    before = found(
        service, twins(3), daily("slow", [0.8] * 5), daily("crashing", [GOOD, CRASH, CRASH], sm_count=4)
    )
    assert len(before) == 2
    minutely = timedelta(minutes=1)
    checks = daily("slow", [check()] * 30, every=minutely) + daily("crashing", [check()], sm_count=4)
    assert found(service, checks, daily("only-checked", [check(), check("skipped")] * 3, until=60)) == before


def test_cases_that_crash_where_they_used_to_run_are_failing_until_they_run_again(service):
    runs = daily("a", [GOOD, CRASH, CRASH, GOOD, CRASH, CRASH])
    assert found(service, runs[:2]) == []
    finding = only(found(service, runs[2:3]), "failing")
    assert "has failed 1 case of FFT that used to run" in finding["summary"]
    assert finding["summary"].endswith("“timed out after 60 s”.")
    acknowledge(service, finding)
    assert found(service, runs[3:4], acknowledged=True) == []
    only(found(service, runs[4:]), "failing")


def test_an_upgrade_that_breaks_many_machines_is_one_finding(service):
    finding = only(
        found(service, *(daily(name, [GOOD, CRASH], driver=["1", "2"]) for name in "abc")), "failing"
    )
    assert finding["machines"] == ["a", "b", "c"]
    assert "when the driver went from 1 to 2" in finding["summary"]


@pytest.mark.parametrize(
    "history",
    [
        [CRASH] * 5,
        [GOOD] + [[make_result(), make_result("fft", status="skipped")]] * 30,
        [GOOD] + [BUSY] * 6,
        [GOOD, CRASH, CRASH] + [GOOD[:1]] * 20,
    ],
    ids=["never ran", "routinely skipped", "busy for days", "no longer tried"],
)
def test_what_is_not_failing(service, history):
    assert found(service, daily("a", history)) == []


def test_a_case_goes_on_failing_long_after_it_last_ran(service):
    runs = daily("a", [GOOD] + [CRASH] * 100, driver=["1"] + ["2"] * 5 + ["3"] * 95)
    finding = only(found(service, runs), "failing")
    assert datetime.fromisoformat(finding["since"]) == datetime.fromisoformat(runs[1]["started_at"])
    assert "from 1 to 2" in finding["summary"]


def test_a_card_that_has_never_run_anything_is_failing_from_its_second_try(service):
    first, second = daily("a", [[make_result(status="failed")]] * 2)
    assert found(service, [first]) == []
    assert "and run none" in only(found(service, [second]), "failing")["summary"]


def test_a_card_skipped_for_weeks_is_failing(service):
    summary = only(found(service, daily("a", [GOOD] + [BUSY] * 22)), "failing")["summary"]
    assert "skipped in every run for 21 days" in summary
    assert "the card is busy" in summary


def test_a_card_that_became_unreachable_is_failing_but_not_one_that_always_was(service):
    lost = daily("a", [GOOD, []], unreachable=[None, "no OpenCL driver"])
    never = daily("b", [[], []], unreachable="no OpenCL driver")
    finding = only(found(service, lost, never), "failing")
    assert finding["machines"] == ["a"]
    assert "unreachable" in finding["summary"]


def test_a_card_has_vanished_when_its_machine_goes_on_without_it(service):
    cpu, gpu = daily("a", [1] * 12, **CPU), daily("a", [1] * 6, until=6)
    assert found(service, gpu, cpu[:7], kind="failing") == []
    assert "GeForce GTX 960M in a has vanished" in only(found(service, cpu[7:]), "failing")["summary"]
    assert found(service, daily("a", [1])) == []


def test_a_card_moved_to_another_machine_has_not_vanished(service):
    moved = daily("a", [1] * 6, until=6, device="gpu") + daily("b", [1] * 6, device="gpu")
    assert found(service, daily("a", [1] * 12, **CPU), moved) == []


GTX_580 = {"name": "GeForce GTX 580", "sm_count": 16}


@pytest.mark.parametrize(
    ("newcomer", "replaces"),
    [
        (daily("a", [1], pci_address="0000:01:00.0", **GTX_580), True),
        (daily("a", [1] * 2, pci_address="0000:02:00.0", **GTX_580), True),
        (daily("a", [1], pci_address="0000:02:00.0", **GTX_580), False),
        (daily("a", [[]] * 2, pci_address="0000:01:00.0", unreachable="no driver", **GTX_580), False),
    ],
    ids=["same slot", "another slot", "first to report", "gives no figure"],
)
def test_findings_and_fleet_agree_on_whether_a_card_was_replaced(service, newcomer, replaces):
    old = daily("a", [1] * 6, until=6, pci_address="0000:01:00.0")
    assert len(found(service, old, daily("a", [1] * 12, **CPU), newcomer)) == (0 if replaces else 1)
    assert len(service.get("/fleet")["items"][0]["gpus"]) == (1 if replaces else 2)
    assert len(service.get("/machines", card="geforce-gtx-960m")["items"]) == (0 if replaces else 1)
    for view in ("/fleet/a", "/machines/a"):
        replaced = [device["card"] for device in service.get(view)["devices"] if device["replaced"]]
        assert replaced == (["geforce-gtx-960m"] if replaces else [])


def test_a_machine_that_stops_is_silent_once_whatever_its_devices(service):
    finding = only(
        found(service, daily("a", [1] * 6, until=10), daily("a", [1] * 6, until=10, **CPU)), "silent"
    )
    assert finding["summary"].startswith("a has sent no run for 10 days")
    assert finding["summary"].endswith("about every day.")
    assert found(service, daily("a", [1]), daily("a", [1], **CPU)) == []


def test_silence_counts_from_the_last_contact_that_the_fleet_shows(service):
    late, *earlier = reversed(daily("a", [1] * 6, until=10))
    silent = only(found(service, earlier), "silent")
    assert silent["since"] == service.get("/fleet")["items"][0]["last_contact"]
    service.post(late)
    assert found(service) == []


@pytest.mark.parametrize("runs_elsewhere", [1, 100])
def test_a_machine_stays_silent_when_its_only_card_moves(any_service, runs_elsewhere):
    runs = daily("a", [1] * 6, until=110, device="gpu")
    acknowledge(any_service, only(found(any_service, runs), "silent"))
    assert found(any_service, daily("b", [1] * runs_elsewhere, device="gpu")) == []
    silent = only(found(any_service, acknowledged=True), "silent")
    assert (silent["machines"], silent["run"]) == (["a"], runs[-1]["id"])


def test_a_retired_machine_is_not_silent(service):
    only(found(service, daily("a", [1] * 6, until=10)), "silent")
    service.client.patch("/api/v1/machines/a", json={"retired": True}).raise_for_status()
    assert found(service) == []


@pytest.mark.parametrize(
    "hours_ago",
    [
        [500],
        [500, 499.9, 499.5, 498, 497.9, 495],
        [24 * day for day in (10, 17, 24, 31, 38)],
        [24 * day for day in (2.9, 3.9, 4.9, 5.9, 6.9)],
        [60 + hour for hour in range(24 * 21) if hour % 168 < 108 and hour % 24 < 10],
    ],
    ids=["once", "one afternoon", "weekly", "first weekend", "office hours"],
)
def test_what_is_not_silent(service, hours_ago):
    assert found(service, [make_run(at=NOW - timedelta(hours=age)) for age in hours_ago]) == []
