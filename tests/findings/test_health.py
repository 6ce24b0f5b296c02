"""A card that is fast and right, and whose own readings call for action."""

from gpuboard.findings.kinds.health import EVENT_RUNS
from tests.findings.labs import acknowledge, daily, found, only
from tests.support.verifications import make_verification

SOUND = {"ecc_corrected": 900, "remapped_rows": 3, "xids": [13]}
PENDING, FELL_OFF = {"remap_pending": True}, {"xids": [79]}


def runs_with(*readings):
    runs = daily("a", [1] * len(readings))
    return [run | {"health": health} for run, health in zip(runs, readings, strict=True)]


def test_a_state_is_open_until_a_run_shows_that_it_is_gone(any_service):
    runs = runs_with(SOUND, PENDING, PENDING, None, SOUND)
    assert found(any_service, runs[:1]) == []
    finding = only(found(any_service, runs[1:4]), "health")
    assert "--gpu-reset" in finding["summary"]
    assert finding["since"][:19] == runs[1]["started_at"][:19]
    assert "waits to be remapped" in any_service.client.get("/findings").text
    assert found(any_service, runs[4:]) == []


def test_an_event_outlasts_some_good_runs(service):
    *runs, last = runs_with(FELL_OFF, *[SOUND] * EVENT_RUNS)
    assert "Xid error 79" in only(found(service, runs), "health")["summary"]
    assert found(service, [last]) == []


def test_an_acknowledged_fault_stays_quiet_and_its_return_is_new(service):
    runs = runs_with(PENDING, PENDING, SOUND, PENDING)
    acknowledge(service, only(found(service, runs[:1]), "health"))
    assert found(service, runs[1:2]) == []
    only(found(service, runs[2:]), "health")


def test_a_verification_opens_it_at_once_and_names_the_slot(service):
    runs = make_verification({"health": SOUND}, {"health": {"remap_failed": True}})
    summary = only(found(service, runs), "health")["summary"]
    assert ("0000:01:00.0" in summary, "Replace" in summary) == (True, True)
