from datetime import timedelta
from itertools import groupby
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuboard.placements import installed
from tests.findings.labs import NOW, daily, found, only, twins
from tests.support.runs import lab_of, make_result, make_run

X, Y, Z = (f"GPU-{UUID(int=number)}" for number in (1, 2, 3))
SLOT, OTHER_SLOT = "0000:01:00.0", "0000:02:00.0"


def card(device, machine, days, until=0, speed=1, slot=SLOT, **fields):
    return daily(machine, [speed] * days, until, device=device, pci_address=slot, **fields)


def cpu(machine, days):
    return daily(machine, [1] * days, name="A Chip", kind="cpu")


def held(service, machine):
    placements = service.get(f"/machines/{machine}")["placements"]
    return [(one["id"], one["status"]) for one in placements if one["slot"]]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from("aab"), st.sampled_from([SLOT, OTHER_SLOT])), min_size=4, max_size=12),
    st.randoms(use_true_random=False),
)
def test_placements_are_the_unbroken_stretches_whatever_the_order_of_arrival(places, random):
    runs = [make_run(machine=machine, device=X, pci_address=slot) for machine, slot in places]
    device = lab_of(*random.sample(runs, len(runs))).device(X)
    expected = [(f"id-{machine}", slot, len(list(same))) for (machine, slot), same in groupby(places)]
    assert [(one.machine_id, one.slot, one.run_count) for one in device.placements] == expected


def test_a_spare_from_a_bench_replaces_the_sick_card(service):
    runs = card(Y, "bench", 1, until=30), card(X, "a", 6, until=6, speed=0.5), card(Y, "a", 6), cpu("a", 12)
    assert found(service, twins(3), *runs) == []
    assert held(service, "a") == [(X, "replaced"), (Y, "in_place")]
    assert held(service, "bench") == [(Y, "moved")]
    page = service.get("/fleet/a")
    assert (page["devices"][0]["id"], page["figures"][0]["twins"]) == (Y, 4)


def test_a_card_that_is_back_from_repair_replaces_its_stand_in(service):
    runs = card(X, "a", 6, until=12), card(Y, "a", 6, until=6), card(X, "a", 6), cpu("a", 18)
    assert found(service, *runs) == []
    assert held(service, "a") == [(X, "in_place"), (Y, "replaced")]


def test_a_card_stays_replaced_when_its_stand_in_moves_on(service):
    runs = card(X, "a", 6, until=12), card(Y, "a", 6, until=6), card(Y, "b", 6), cpu("a", 18)
    assert found(service, *runs) == []
    assert service.get("/fleet", q="chip")["items"][0]["gpus"] == []


def test_a_card_that_takes_the_slot_of_one_that_moved_does_not_hide_a_vanished_one(service):
    moved = card(X, "a", 6, until=6) + card(X, "b", 6)
    lost = card(Z, "a", 6, until=6, slot=OTHER_SLOT)
    finding = only(found(service, moved, lost, card(Y, "a", 6)), "failing")
    assert f"a ({OTHER_SLOT}) has vanished" in finding["summary"]


def test_the_slices_of_a_card_share_its_slot():
    runs = [make_run(device=device, pci_address=SLOT, partition="1g.10gb") for device in (X, Y, Z) * 2]
    assert len(installed(lab_of(*runs), "id-lab-07")) == 3
    whole = make_run(device="whole", pci_address=SLOT)
    assert [device.id for device in installed(lab_of(*runs, whole), "id-lab-07")] == ["whole"]


def test_after_a_swap_each_machine_keeps_its_own_history(service):
    wrong = [make_result(status="wrong")]
    first = daily("a", [1, 1, wrong, 1], until=4, device=X, os="Debian") + card(Y, "b", 4, 4, os="Ubuntu")
    second = card(X, "b", 4, os="Ubuntu") + card(Y, "a", 4, os="Debian")
    finding = only(found(service, first, second), "wrong_answer")
    assert f" in a ({X}) gave a wrong answer" in finding["summary"]
    assert "moved to b" in finding["summary"]
    assert "wrong answer" in service.client.get("/machines/a").text

    history = service.get("/fleet/a")["history"]
    assert [point["elsewhere"] for point in history["points"]] == ["b"] * 4 + [None] * 4
    assert [change["what"] for change in history["changes"]] == [["moved from b to a"]]
    assert "last seen in b" in service.get("/fleet/a", device=finding["devices"][0])["summary"]


def test_a_step_at_a_move_is_put_down_to_the_move(service):
    runs = card(X, "a", 5, until=4, os="Debian") + card(X, "b", 4, speed=0.8, os="Ubuntu", driver="590")
    summary = only(found(service, runs + cpu("a", 9)), "change")["summary"]
    assert "since it moved from a to b," in summary
    assert "Ubuntu" not in summary


def test_a_schedule_belongs_to_the_machine(service):
    to_the_bench = card(X, "a", 8, until=12) + card(X, "bench", 1, until=11)
    assert only(found(service, to_the_bench, card(Y, "a", 2, until=10)), "silent")["summary"].startswith(
        "a has"
    )


@pytest.mark.parametrize("last", [1, [make_result(status="wrong")]])
def test_a_retired_device_has_no_findings_until_it_is_restored_or_measures(service, last):
    def retire(retired):
        return service.client.patch(f"/api/v1/devices/{X}", json={"retired": retired}).json()["status"]

    before = found(service, daily("a", [1] * 5 + [last], until=6, device=X), cpu("a", 12))
    assert (retire(True), found(service)) == ("retired", [])
    assert service.get("/fleet")["items"][0]["gpus"] == []
    assert retire(False) == "in_place"
    assert [finding["id"] for finding in found(service)] == [finding["id"] for finding in before] != []

    retire(True)
    soon = NOW + timedelta(hours=1)
    late = make_run(machine="a", device=X, at=NOW - timedelta(days=2))
    assert (
        found(service, [late, make_run(machine="a", device=X, at=soon, results=[], unreachable="dead")]) == []
    )
    found(service, [make_run(machine="a", device=X, at=soon)])
    assert not service.store.lab().device(X).retired
