"""An acknowledgement covers what the admin saw, and no more."""

import json
from datetime import timedelta

import pytest

from gpuboard import catalog, text
from gpuboard.findings.watcher import Watcher
from gpuboard.store import Store, admin
from gpuboard.store.archive import export_lines, load_export
from tests.findings.labs import NOW, acknowledge, daily, found, only, twins
from tests.findings.watched_lab import WatchedLab
from tests.support.runs import make_result
from tests.support.server import Service

WRONG = [make_result(status="wrong")]
UPGRADE = ["1"] * 5 + ["2"] * 3
HOUR = timedelta(hours=1)


def record(service, machine):
    episodes = service.get("/episodes", machine=machine)["items"]
    return [(one["state"], [event["action"] for event in one["events"]]) for one in episodes]


def load(service, lines):
    with service.store.change(settings=True) as change:
        load_export(change, lines)


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize("kind", ["slow_twin", "change"])
def test_a_relapse_is_a_new_episode_even_if_nobody_saw_the_recovery(service, kind, watched):
    if kind == "change":
        runs = daily(
            "a", ([1] * 7 + [0.9] * 7) * 2 + [0.9] * 14, driver=(["1"] * 7 + ["2"] * 7) * 2 + ["2"] * 14
        )
    else:
        runs = daily("a", [0.8] * 14 + [1] * 7 + [0.8] * 21)
        found(service, twins(4))
    acknowledge(service, only(found(service, runs[:14], kind=kind), kind))
    if watched:
        assert found(service, runs[14:21], kind=kind) == []
    relapse = only(found(service, runs[21 if watched else 14 :]), kind)
    assert relapse["since"][:10] == runs[21]["started_at"][:10]
    episodes = [one for one in service.get("/episodes", machine="a")["items"] if one["kind"] == kind]
    assert [one["state"] for one in episodes] == ["open", "cleared"]


def test_more_failed_cases_worsen_the_same_episode(any_service):
    def day(*failing):
        statuses = {name: "failed" if name in failing else "ok" for name in ("fft", "gemm")}
        return [make_result(name, rate=1e10, status=status) for name, status in statuses.items()]

    runs = daily("a", [day(), *[day("fft")] * 3, *[day("fft", "gemm")] * 2])
    acknowledge(any_service, only(found(any_service, runs[:3]), "failing"))
    assert found(any_service, runs[3:4]) == []
    only(found(any_service, runs[4:]), "failing")
    assert record(any_service, "a") == [("open", ["opened", "acknowledged", "worsened"])]


def test_an_accepted_upgrade_covers_no_greater_loss(service):
    acknowledge(service, only(found(service, daily("a", [1] * 5 + [0.96] * 3, driver=UPGRADE)), "change"))
    drop = [1] * 5 + [0.6] * 3
    capped = daily("b", drop, driver=UPGRADE, power_limit_watts=[75] * 5 + [40] * 3)
    assert only(found(service, capped), "change")["machines"] == ["b"]
    assert len(found(service, daily("c", drop, driver=UPGRADE))) == 2


def test_an_upgrade_has_a_figure_for_each_card(service):
    mild = [daily(f"a{n}", [1] * 5 + [0.95] * 3, driver=UPGRADE) for n in range(3)]
    bad = [daily(f"b{n}", [1] * 5 + [0.7] * 3, driver=UPGRADE, name="Acme 9") for n in range(2)]
    finding = only(found(service, *mild, *bad), "change")
    assert finding["effects"] == pytest.approx({"geforce-gtx-960m": -0.05, "acme-9-5sm": -0.3}, abs=0.005)
    assert "2 × Acme 9 (5 SMs) 30% slower" in finding["summary"]


def test_what_arrived_after_the_admin_looked_stays_open_and_no_note_is_lost(any_service, tmp_path):
    service, runs = any_service, daily("a", [WRONG] * 2)
    stale = only(found(service, runs[:1]), "wrong_answer")
    address = f"/api/v1/findings/{stale['id']}"
    service.post(runs[1])
    late = service.client.post(f"{address}/acknowledge", json={"seen": stale["seen"], "note": "one"})
    assert late.status_code == 409
    acknowledge(service, stale, seen=only(found(service), "wrong_answer")["seen"], note="two")
    assert acknowledge(service, stale, note="three")["acknowledged"]["note"] == "two"
    reopened = service.client.post(f"{address}/reopen", json={"note": "four"}).json()
    assert [note["note"] for note in reopened["notes"]] == ["one", "two", "three", "four"]
    assert found(service) == [reopened]

    acknowledge(service, reopened)
    with Service(f"sqlite:///{tmp_path}/moved.db") as moved:
        found(moved, runs)  # It has opened an episode of its own for them.
        for _ in range(2):
            load(moved, export_lines(service.store))
            assert only(found(moved, acknowledged=True), "wrong_answer")["notes"] == reopened["notes"]
            assert len(record(moved, "a")) == 1


def test_the_acknowledgements_in_an_export_of_the_first_release_carry_over(service):
    def given(kind, subject, run):
        fields = {"run_id": run["id"], "at": NOW.isoformat(), "by": "ops", "note": subject}
        return json.dumps({"acknowledgement": {"kind": kind, "subject": subject, **fields}}).encode()

    slow, healed = daily("slow", [0.8] * 5, device="s"), daily("healed", [0.8] * 5 + [1] * 5, device="h")
    wrong, gone = daily("wrong", [WRONG] * 2, device="w"), daily("gone", [1] * 5, until=20)
    first, second = (daily(name, [1] * 6 + [0.9] * 3, driver=["1", *UPGRADE]) for name in "ab")
    found(service, twins(8), slow, healed, wrong, gone, first, second)
    lines = [
        b'{"gpuboard_export": 1}',
        given("slow_twin", "s geforce-gtx-960m", slow[3]),
        given("slow_twin", "h geforce-gtx-960m", healed[3]),
        given("wrong_answer", "w geforce-gtx-960m", wrong[0]),
        given("silent", "id-gone", gone[-1]),
        given("change", "driver 2 geforce-gtx-960m", first[6]),
        b'{"end": {}}',
    ]
    for _ in range(2):
        load(service, lines)
        assert len(only(found(service), "wrong_answer")["notes"]) == 1
        assert [one["kind"] for one in found(service, acknowledged=True)] == ["slow_twin", "change", "silent"]
        assert record(service, "healed") == [("cleared", ["acknowledged"])]


@pytest.mark.parametrize(("before", "after"), [(8, 60), (61, 130)])
@pytest.mark.parametrize("upgraded", [True, False])
def test_hourly_runs_give_the_hour_and_the_upgrade_of_a_step(service, before, after, upgraded):
    drivers = ["1"] * (before - 2) + ["2"] * 2 + ["3"] * 2 + ["4"] * (after - 2) if upgraded else "1"
    runs = daily("a", [1] * before + [0.9] * after, every=HOUR, driver=drivers)
    finding = only(found(service, runs), "change")
    assert finding["run"] == runs[before]["id"]
    assert text.day(NOW - (after - 1) * HOUR) in finding["summary"]
    assert ("from 2 to 3," in finding["summary"]) == upgraded


@pytest.mark.parametrize(("between", "blamed"), [(1, "2 to 3"), (0.95, "2 to 3"), (0.8, "1 to 2")])
def test_of_two_upgrades_in_a_row_the_one_that_cost_is_named(service, between, blamed):
    runs = daily("a", [1] * 6 + [between] + [0.8] * 5, driver=["1"] * 6 + ["2"] + ["3"] * 5)
    assert f"from {blamed}" in only(found(service, runs), "change")["summary"]


@pytest.mark.parametrize("between", [0.95, 0.88, 0.75])
def test_a_fall_that_starts_at_an_upgrade_keeps_its_cause(service, between):
    runs = daily("a", [1] * 8 + [between] + [0.6] * 12, driver=["1"] * 8 + ["2"] * 13)
    for some in (runs[:13], runs[13:17], runs[17:]):
        assert "from 1 to 2" in only(found(service, some, kind="change"), "change")["summary"]


def test_acknowledgements_follow_a_card_that_the_catalogue_comes_to_list(service, monkeypatch):
    card, listed = {"name": "Acme 9"}, catalog.listed_cards()["geforce-gtx-580"]
    before = found(
        service,
        twins(4, **card),
        daily("slow", [0.8] * 5, **card),
        daily("upgraded", [1] * 5 + [0.9] * 3, driver=UPGRADE, **card),
        daily("wrong", [WRONG], **card),
        daily("crashing", [1, [make_result(status="failed")]], **card),
    )
    given = [acknowledge(service, finding, note=finding["kind"])["acknowledged"] for finding in before]
    with service.app.state.watcher._working:  # A real catalogue changes only while the server is stopped.
        monkeypatch.setattr(catalog, "identify", lambda _: listed)
        admin.rebuild_all(service.store)
    assert found(service, daily("later", [1] * 5 + [0.9] * 3, driver=UPGRADE, **card)) == []
    after = found(service, acknowledged=True)
    assert [one["acknowledged"] for one in after] == given
    assert [one["cards"] for one in after] == [[listed.slug]] * 4
    for machine in ("slow", "upgraded", "wrong", "crashing"):
        assert record(service, machine) == [("acknowledged", ["opened", "acknowledged"])]


def test_a_large_labs_pages_wait_for_an_admins_act_but_not_for_each_run(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuboard.findings.watcher.SMALL_LAB", 0)
    with Store(f"sqlite:///{tmp_path}/lab.db") as store:
        lab = WatchedLab(store, NOW)
        first = lab.deliver(daily("a", [WRONG]))
        lab.receive(daily("b", [WRONG]))
        assert lab.watcher.recent() is first
        Watcher(store).acknowledge(first.open[0].id, "another worker", None)
        assert (len(lab.watcher.recent().open), len(lab.watcher.recent().acknowledged)) == (1, 1)
        lab.receive(daily("c", [WRONG]))
        lab.now += timedelta(minutes=1)
        assert len(lab.watcher.recent().open) == 2
